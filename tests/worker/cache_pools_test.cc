#include "worker/layers/cache_pools.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

TEST(CachePoolsTest, PagesAndSnapshotsShareTheBudget) {
  CachePools pools(at::kCPU);
  const at::Tensor pages = pools.PerPage({2, 25}, at::kBFloat16);
  const at::Tensor snapshots = pools.PerSnapshot({10'000});

  const CachePools::Sizes sizes = pools.Allocate(1'000'000);

  EXPECT_EQ(sizes.num_snapshots, 12);
  EXPECT_EQ(sizes.num_pages, 5200);
  EXPECT_EQ(sizes.snapshot_interval, 128);
  EXPECT_EQ(pages.nbytes() + snapshots.nbytes(), 1'000'000);
}

TEST(CachePoolsTest, ThereAreTwoSnapshotsEvenIfTheyTakeMoreThanHalf) {
  CachePools pools(at::kCPU);
  pools.PerPage({25}, at::kFloat);
  pools.PerSnapshot({10'000});
  EXPECT_THROW(pools.Allocate(80'099), std::invalid_argument);
  const CachePools::Sizes sizes = pools.Allocate(80'100);
  EXPECT_EQ(sizes.num_snapshots, 2);
  EXPECT_EQ(sizes.num_pages, 1);
}

}  // namespace
}  // namespace canvass
