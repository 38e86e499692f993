// Finds the tokens just before each token of a pass, for convolutions and the like.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/kernels.h"

namespace canvass {

// A row's taps are its ancestors at distances (taps - 1) * dilation, ..., dilation, and itself.
// They may lie in its own segment, in any segment above, in a snapshot, or before the prompt.
class Lookback {
 public:
  Lookback(const PackedPass& pass, int taps, int dilation, Kernels& kernels);

  // The rows that a snapshot must hold.
  static int Reach(int taps, int dilation) { return (taps - 1) * dilation; }

  // x: [pass rows, width]. pool: [slots, reach, width]. Stores the snapshots that the pass saves,
  // and returns the rows before the pass that taps refer to. Those before the prompt are zero.
  at::Tensor Exchange(const at::Tensor& x, const at::Tensor& pool) const;

  // [pass rows, taps]: rows of what Exchange() returned, followed by `x`.
  const at::Tensor& sources() const { return sources_; }

  // Exchange(), and then each row's taps: [pass rows, taps, width].
  at::Tensor Gather(const at::Tensor& x, const at::Tensor& pool) const;

 private:
  int taps_;
  at::Tensor sources_, resumed_slots_, saved_slots_;
  at::Tensor saved_sources_;  // [saved slots * reach]
};

}  // namespace canvass
