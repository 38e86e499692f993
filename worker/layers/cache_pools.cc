#include "worker/layers/cache_pools.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace canvass {
namespace {

constexpr int64_t kMaxEntries = std::numeric_limits<int32_t>::max();
constexpr int64_t kMinSnapshots = 2;  // One to continue from and one to stop at.
constexpr int64_t kMinInterval = 64;
// A state's snapshots take at most this many times the memory of its pages.
constexpr int64_t kSnapshotOverhead = 4;

void Resize(const std::vector<at::Tensor>& pools, int64_t entries) {
  for (const at::Tensor& pool : pools) {
    std::vector<int64_t> shape = pool.sizes().vec();
    shape[0] = entries;
    pool.resize_(shape);
  }
}

}  // namespace

at::Tensor CachePools::Add(Kind& kind, at::IntArrayRef shape, c10::ScalarType dtype,
                           c10::Device device) {
  kind.bytes += c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(dtype));
  std::vector<int64_t> sizes = shape.vec();
  sizes.insert(sizes.begin(), 0);
  return kind.pools.emplace_back(at::empty(sizes, at::TensorOptions(device).dtype(dtype)));
}

at::Tensor CachePools::PerPage(at::IntArrayRef shape, c10::ScalarType dtype) {
  return Add(pages_, shape, dtype, device_);
}

at::Tensor CachePools::PerSnapshot(at::IntArrayRef shape, c10::ScalarType dtype) {
  return Add(snapshots_, shape, dtype, device_);
}

at::Tensor CachePools::PerSnapshotOnHost(at::IntArrayRef shape, c10::ScalarType dtype) {
  return Add(snapshots_, shape, dtype, at::kCPU);
}

CachePools::Sizes CachePools::Allocate(int64_t budget_bytes) {
  const int64_t page_bytes = std::max<int64_t>(pages_.bytes, sizeof(int32_t));
  const int64_t snapshots = snapshots_.bytes == 0 ? 0
                                                  : std::clamp(budget_bytes / 2 / snapshots_.bytes,
                                                               kMinSnapshots, kMaxEntries);
  const int64_t pages =
      std::min((budget_bytes - snapshots * snapshots_.bytes) / page_bytes, kMaxEntries);
  if (pages < 1) {
    throw std::invalid_argument(absl::StrCat(
        "a cache of ", budget_bytes, " bytes is too small: each token takes ", page_bytes,
        snapshots == 0 ? ""
                       : absl::StrCat(", beside ", kMinSnapshots, " snapshots of ",
                                      snapshots_.bytes, " each")));
  }
  Resize(pages_.pools, pages);
  Resize(snapshots_.pools, snapshots);
  const uint64_t interval =
      std::max(kMinInterval, snapshots_.bytes / (kSnapshotOverhead * page_bytes));
  return {.num_pages = static_cast<int>(pages),
          .num_snapshots = static_cast<int>(snapshots),
          .snapshot_interval = snapshots == 0 ? 0 : static_cast<int>(std::bit_ceil(interval))};
}

}  // namespace canvass
