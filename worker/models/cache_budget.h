// How much of a GPU the prefix cache may take.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

#include "worker/kernels/kernels.h"

namespace canvass {

// A pass of `tokens` that takes the most memory: every row is read, and some for all logits.
inline Pass LargestPass(std::span<const Token> tokens) {
  constexpr int kAllLogitsRows = 64;
  Pass pass{.segments = {{.tokens = tokens}}};
  for (int row = 0; row < std::ssize(tokens); ++row) {
    std::vector<Readout>& readouts = pass.segments[0].readouts;
    readouts.push_back({.offset = row, .labels = tokens.first(1)});
    if (row < kAllLogitsRows)
      readouts.push_back({.offset = row, .kind = Readout::Kind::kAllLogits});
  }
  return pass;
}

// Once that pass has run. All ranks must call it, and get the same, so that they have the same
// pages.
inline int64_t CacheBudget(Kernels& kernels) {
  constexpr int64_t kMiB = 1 << 20;
  kernels.runner().ReleaseMemory();
  const GpuMemory memory = kernels.runner().Status()->memory;
  // Graphs have working memory of their own. A tenth is left for the keys of long contexts.
  const int64_t bytes = memory.free / 10 * 9 - 2 * (memory.peak - memory.allocated);
  std::vector<int32_t> mebibytes(kernels.collectives().rank().count);
  mebibytes[kernels.collectives().rank().index] =
      static_cast<int32_t>(std::max<int64_t>(0, bytes / kMiB));
  return kernels.collectives()
             .Sum(kernels.runner().Indices(mebibytes).to(at::kFloat))
             .min()
             .item<int64_t>() *
         kMiB;
}

}  // namespace canvass
