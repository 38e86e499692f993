// A model's layers, from its embeddings to the input of its head.
#pragma once

#include <memory>

#include "worker/layers/cache_pools.h"
#include "worker/layers/pass_context.h"
#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// What flows between layers: the sum of two f32 tensors. Unless the product that made the
// update has added it, leaving that to the next norm saves a sweep over both.
struct Residual {
  at::Tensor base;
  at::Tensor update;  // May be undefined.

  at::Tensor Sum() const { return update.defined() ? base.add(update) : base; }
};

class Stack {
 public:
  virtual ~Stack() = default;

  // embeddings: [pass rows, hidden], f32, which must not be overwritten.
  virtual Residual Start(const at::Tensor& embeddings) { return {embeddings.clone()}; }
  // Runs one layer and leaves `rows` in `residual`. Returns false if there are none.
  virtual bool Apply(int layer, Residual& residual, PassContext& context, Rows rows) = 0;
  // How often that sums [rows, hidden] over the ranks.
  virtual int Sums(int /*layer*/) const { return 2; }
  // Returns [rows, hidden] in f32, normed.
  virtual at::Tensor Finish(const Residual& residual) = 0;
};

// One for each wiring. `body` holds "embed_tokens" and "layers".
std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const BlockWiring& wiring,
                                 const Weights& body, CachePools& pools);
std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const HyperWiring& wiring,
                                 const Weights& body, CachePools& pools);

// The rows of a placed `table` for `ids`, times `scale`, in f32. As in `transformers`, the scale is
// first rounded to the kernels' dtype.
inline at::Tensor Embed(const at::Tensor& table, const at::Tensor& ids, float scale,
                        const Kernels& kernels) {
  const float rounded =
      kernels.dtype() == at::kBFloat16 ? static_cast<float>(c10::BFloat16(scale)) : scale;
  return table.index_select(0, ids).to(at::kFloat).mul_(rounded);
}

}  // namespace canvass
