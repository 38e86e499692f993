// The block of a layer that carries news between tokens, and so the one that looks at the tree.
#pragma once

#include <memory>

#include "worker/layers/cache_pools.h"
#include "worker/layers/pass_context.h"
#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// Each rank holds some of its heads, and all get the sum of their results.
class Mixer {
 public:
  virtual ~Mixer() = default;

  // x: [pass rows, hidden], normed; a mixer that stores nothing may be given just `rows`. Stores
  // what the pass keeps, and returns Kernels::Update() of `residual`, [rows, hidden] in f32. That
  // is undefined for no rows.
  virtual at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows,
                           const at::Tensor& residual) = 0;
};

// Each reads its tensors from under the layer's `weights`.

// Grouped-query attention with RoPE.
std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const AttentionSpec& spec,
                                 const Weights& weights, CachePools& pools);
// Gated DeltaNet: a short convolution, and then a recurrence over a matrix per head.
std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const DeltaNetSpec& spec,
                                 const Weights& weights, CachePools& pools);

inline std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const LayerSpec& layer,
                                        const Weights& weights, CachePools& pools) {
  return std::visit([&](const auto& spec) { return LoadMixer(model, spec, weights, pools); },
                    layer.mixer);
}

}  // namespace canvass
