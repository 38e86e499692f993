// A short causal convolution along the paths of a pass's tree.
#pragma once

#include <string>

#include "worker/layers/cache_pools.h"
#include "worker/layers/pass_context.h"
#include "worker/layers/weights.h"

namespace canvass {

// Depthwise and without bias, followed by SiLU. Reads "conv1d.weight".
class Convolution {
 public:
  // Of the `width` channels it takes only those in `own`.
  Convolution(const Weights& weights, int64_t width, std::span<const Slice> own, int taps,
              int dilation, CachePools& pools)
      : kernels_(weights.kernels()),
        taps_(taps),
        dilation_(dilation),
        weight_(Take(weights.Floats("conv1d.weight", {width, 1, taps}), own)
                    .squeeze(1)
                    .t()
                    .contiguous()),
        pool_(pools.PerSnapshot({Lookback::Reach(taps, dilation), weight_.size(1)})) {}

  // From and to [pass rows, width] in f32.
  at::Tensor Apply(const at::Tensor& x, PassContext& context) {
    return kernels_.Convolve(x, context.Taps(taps_, dilation_), pool_, weight_);
  }

  const at::Tensor& weight() const { return weight_; }
  const at::Tensor& pool() const { return pool_; }

 private:
  Kernels& kernels_;
  int taps_;
  int dilation_;
  at::Tensor weight_;  // [taps, width]
  at::Tensor pool_;    // The latest inputs.
};

}  // namespace canvass
