// Finds the tokens just before each token of a pass, for convolutions and the like.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/pass_runner.h"

namespace canvass {

// A row's taps are its ancestors at distances (taps - 1) * dilation, ..., dilation, and itself.
// They may lie in its own segment, in any segment above, in a snapshot, or before the prompt.
//
// `x` is [pass rows, width], and `pool` is [slots, reach, width]. A source is a row of `x`, or
// kZeroSource for one before the prompt, or else kFirstPoolSource less a row of the flattened pool.
class Lookback {
 public:
  Lookback(const PackedPass& pass, int taps, int dilation, PassRunner& runner);

  // The rows that a snapshot must hold.
  static int Reach(int taps, int dilation) { return (taps - 1) * dilation; }

  // [pass rows * taps]
  const at::Tensor& sources() const { return sources_; }
  // Pairs of a row of the flattened pool and the source to store there. Any padding is negative.
  const at::Tensor& saves() const { return saves_; }

  // Stores the snapshots that the pass saves.
  void Save(const at::Tensor& x, const at::Tensor& pool) const;
  // One tap of each row: [pass rows, width].
  at::Tensor Tap(int tap, const at::Tensor& x, const at::Tensor& pool) const;
  // Save(), and then each row's taps: [pass rows, taps, width].
  at::Tensor Gather(const at::Tensor& x, const at::Tensor& pool) const;

 private:
  int taps_;
  int64_t num_saves_;
  at::Tensor sources_, saves_;
};

}  // namespace canvass
