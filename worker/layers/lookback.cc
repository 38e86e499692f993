#include "worker/layers/lookback.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <numeric>

namespace canvass {

Lookback::Lookback(const PackedPass& pass, int taps, int dilation, Kernels& kernels) : taps_(taps) {
  const int reach = Reach(taps, dilation);
  std::vector<Slot> resumed;
  for (const PackedPass::Run& run : pass.runs) {
    if (run.resume != Segment::kNone) resumed.push_back(run.resume);
  }
  std::ranges::sort(resumed);
  resumed.erase(std::ranges::unique(resumed).begin(), resumed.end());
  RepeatLast(resumed, kernels.runner().Padded(std::ssize(resumed), 4));
  // Source 0 is the row of zeros. Then come the snapshots' rows, and then the pass's.
  const auto first_of_snapshot = [&](auto at) {
    return 1 + static_cast<int>(at - resumed.begin()) * reach;
  };

  std::vector<std::vector<int32_t>> tails;  // The last `reach` sources up to each run's end.
  std::vector<Slot> saved;
  std::vector<int32_t> sources, saved_sources;
  for (const PackedPass::Run& run : pass.runs) {
    std::vector<int32_t> line(reach);
    if (run.previous != Segment::kNone) line = tails[run.previous];
    if (run.resume != Segment::kNone) {
      std::iota(line.begin(), line.end(),
                first_of_snapshot(std::ranges::lower_bound(resumed, run.resume)));
    }
    for (int i = 0; i < run.num_rows; ++i) {
      line.push_back(first_of_snapshot(resumed.end()) + run.first_row + i);
      for (int tap = 0; tap < taps; ++tap) sources.push_back(line[i + tap * dilation]);
    }
    const auto& tail = tails.emplace_back(line.end() - reach, line.end());
    if (run.save == Segment::kNone) continue;
    saved.push_back(run.save);
    saved_sources.insert(saved_sources.end(), tail.begin(), tail.end());
  }
  RepeatLast(saved, kernels.runner().Padded(std::ssize(saved), 4));
  RepeatLast(saved_sources, std::ssize(saved), reach);
  sources_ = kernels.runner().Indices(sources);
  resumed_slots_ = kernels.runner().Indices(resumed);
  saved_slots_ = kernels.runner().Indices(saved);
  saved_sources_ = kernels.runner().Indices(saved_sources);
}

at::Tensor Lookback::Exchange(const at::Tensor& x, const at::Tensor& pool) const {
  at::Tensor earlier =
      at::cat({x.new_zeros({1, x.size(1)}), pool.index_select(0, resumed_slots_).flatten(0, 1)});
  if (saved_sources_.numel() == 0) return earlier;
  const int64_t count = earlier.size(0);
  const at::Tensor rows = earlier.index_select(0, saved_sources_.clamp_max(count - 1))
                              .where(saved_sources_.lt(count).unsqueeze(1),
                                     x.index_select(0, saved_sources_.sub(count).clamp_min(0)));
  pool.index_copy_(0, saved_slots_, rows.view({-1, pool.size(1), pool.size(2)}));
  return earlier;
}

at::Tensor Lookback::Gather(const at::Tensor& x, const at::Tensor& pool) const {
  return at::cat({Exchange(x, pool), x})
      .index_select(0, sources_)
      .view({x.size(0), taps_, x.size(1)});
}

}  // namespace canvass
