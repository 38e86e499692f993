// The harness itself.
#include "tests/worker/cuda/harness.h"

#include <gtest/gtest.h>

#include <array>

namespace canvass::harness {
namespace {

// Each thread passes a number to the one 32 on, through shared memory. Returns how many arrived.
int Relay(bool barrier) {
  std::array<unsigned, 64> shared{};
  int arrived = 0;
  RunGrid(2, 64, [&] {
    const unsigned own = thread_index.x;
    const unsigned other = (own + 32) % 64;
    shared[other] = 100 * (block_index.x + 1) + own;
    if (barrier) SyncThreads();
    arrived += shared[own] == 100 * (block_index.x + 1) + other ? 1 : 0;
  });
  return arrived;
}

TEST(HarnessTest, AMissingBarrierShows) {
  EXPECT_EQ(Relay(true), 128);
  EXPECT_EQ(Relay(false), 64);
}

TEST(HarnessTest, ShufflesStayInsideAWarp) {
  std::array<float, 64> got{};
  RunGrid(1, 64, [&] {
    const float value = ShuffleXor(~0U, static_cast<float>(thread_index.x), 5);
    got[thread_index.x] = value;
  });
  for (unsigned i = 0; i < got.size(); ++i) EXPECT_EQ(got[i], static_cast<float>(i ^ 5));
}

TEST(HarnessTest, RefusesThreadsThatDiverge) {
  const auto half_at_a_barrier = [] {
    if (thread_index.x < 32) SyncThreads();
  };
  const auto one_at_a_shuffle = [] {
    if (thread_index.x == 3) ShuffleXor(~0U, 0, 1);
  };
  EXPECT_THROW(RunGrid(1, 64, half_at_a_barrier), std::logic_error);
  EXPECT_THROW(RunGrid(1, 32, one_at_a_shuffle), std::logic_error);
  EXPECT_EQ(Relay(true), 128);
}

}  // namespace
}  // namespace canvass::harness
