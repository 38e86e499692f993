#include "worker/layers/head.h"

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
