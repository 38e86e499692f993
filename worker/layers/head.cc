#include "worker/layers/head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>

namespace canvass {
namespace {

// The matrix stays in its stored type, and this many rows of it are widened at a time.
constexpr int64_t kHeadRows = 2048;

}  // namespace

at::Tensor Head::Scaled(const at::Tensor& logits) const {
  if (divisor_ != 1) logits.div_(divisor_);
  return cap_ > 0 ? logits.div_(cap_).tanh_().mul(cap_) : logits;
}

at::Tensor Head::Labels(const at::Tensor& normed, const at::Tensor& rows,
                        const at::Tensor& labels) const {
  return Scaled(kernels_.LabelLogits(normed, matrix_, rows, labels));
}

void Head::LoadPointer(const Weights& weights) {
  const at::Tensor queries = weights.Floats("q.weight", {Weights::kAnyRows, matrix_.size(1)});
  const int64_t dim = queries.size(0);
  pointer_ = at::cat({queries, weights.Floats("k.weight", queries.sizes())});
  pointer_bias_ = at::cat({weights.Floats("q.bias", {dim}), weights.Floats("k.bias", {dim})});
}

at::Tensor Head::PointerRows(const at::Tensor& normed, const at::Tensor& rows,
                             const at::Tensor& outputs) const {
  return kernels_.LabelLogits(normed, pointer_, rows, outputs)
      .add_(pointer_bias_.index_select(0, outputs));
}

at::Tensor Head::All(const at::Tensor& normed) {
  if (packed_ == nullptr) packed_ = kernels_.MakeLinear(matrix_, {});
  return Scaled(packed_->Apply(normed.to(kernels_.dtype())));
}

at::Tensor Head::SoftEmbeddings(const at::Tensor& normed) {
  const at::Tensor probabilities = All(normed).softmax(1);
  at::Tensor mean = at::zeros_like(normed);
  for (int64_t first = 0; first < matrix_.size(0); first += kHeadRows) {
    const int64_t count = std::min(kHeadRows, matrix_.size(0) - first);
    mean.addmm_(probabilities.narrow(1, first, count),
                matrix_.narrow(0, first, count).to(at::kFloat));
  }
  return mean.mul_(embedding_scale_);
}

}  // namespace canvass
