// Lets a pass go on with tokens that an earlier one took through the first layers.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "worker/pass.h"

namespace canvass {

// The tokens of a pass that still need its probed layers, as a pass of their own. It attends to the
// other tokens through their probed pages.
struct UnprobedPart {
  explicit UnprobedPart(const Pass& whole);

  Pass pass;
  std::vector<int32_t> rows;  // In the whole, for each of its own.
};

// A probed page holds its token's residual in the room of the last layers, which it lacks. So that
// takes none of the cache's budget.
class ProbedTokens {
 public:
  // `pools` must be each layer's keys and then its values, on the CPU.
  ProbedTokens(std::vector<at::Tensor> pools, int64_t hidden_size);

  // The most layers that leave that room.
  int max_layers() const { return static_cast<int>(first_spare_ / 2); }

  // residual: [pass rows, hidden], f32.
  void Keep(const PackedPass& pass, const at::Tensor& residual) const;
  // Returns such a residual with the probed rows filled in. Where those are kept, it copies their
  // keys and values to their new pages.
  at::Tensor Restore(const Pass& pass, const PackedPass& packed) const;

 private:
  // Copies between a residual and the spare room of a page.
  template <typename Copy>
  void ForEachPiece(const at::Tensor& residual, int row, Page page, Copy copy) const;

  std::vector<at::Tensor> pools_;
  int64_t hidden_size_;
  size_t first_spare_;
};

}  // namespace canvass
