#include "worker/kernels/kernels.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>

#include <vector>

namespace canvass {
namespace {

class PlainLinear final : public Linear {
 public:
  PlainLinear(at::Tensor weight, at::Tensor bias)
      : weight_(std::move(weight)), bias_(std::move(bias)) {}

  at::Tensor Apply(const at::Tensor& x) override {
    const at::Tensor y = at::linear(x, weight_).to(at::kFloat);
    return bias_.defined() ? y.add_(bias_) : y;
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

at::Tensor Activated(Activation activation, const at::Tensor& x) {
  if (activation == Activation::kSilu) return at::silu(x);
  return activation == Activation::kSigmoid ? x.sigmoid() : at::gelu(x, "tanh");
}

}  // namespace

void CacheWrite::Store(const at::Tensor& x) const {
  if (rows.numel() > 0) pool.index_copy_(0, pages, x.index_select(0, rows));
}

at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  return x.mul(x.square().mean(-1, /*keepdim=*/true).add(epsilon).rsqrt()).mul(weight);
}

std::unique_ptr<Linear> Kernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  return std::make_unique<PlainLinear>(weight.to(device_, dtype_),
                                       bias.defined() ? bias.to(device_, at::kFloat) : bias);
}

std::unique_ptr<GroupedLinear> Kernels::MakeGroupedLinear(std::span<const at::Tensor> /*weights*/) {
  return nullptr;
}

at::Tensor Kernels::Place(const at::Tensor& table) { return table.to(device_); }

at::Tensor Kernels::AddNorm(const at::Tensor& residual, const at::Tensor& update,
                            const at::Tensor& weight, float epsilon) {
  if (update.defined()) residual.add_(update);
  return RmsNorm(residual, weight, epsilon).to(dtype_);
}

at::Tensor Kernels::Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  return RmsNorm(x, weight, epsilon);
}

at::Tensor Kernels::NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                             const at::Tensor& cos, const at::Tensor& sin) {
  const int64_t pairs = cos.size(1);
  const std::vector<at::Tensor> parts =
      (norm_weight.defined() ? RmsNorm(x, norm_weight, epsilon) : x)
          .split_with_sizes({pairs, pairs, x.size(2) - 2 * pairs}, -1);
  const at::Tensor c = cos.unsqueeze(1);
  const at::Tensor s = sin.unsqueeze(1);
  return at::cat(
             {parts[0].mul(c).sub(parts[1].mul(s)), parts[1].mul(c).add(parts[0].mul(s)), parts[2]},
             -1)
      .to(dtype_);
}

at::Tensor Kernels::KeepKeys(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                             const at::Tensor& cos, const at::Tensor& sin,
                             const CacheWrite& write) {
  at::Tensor keys = NormRope(x, norm_weight, epsilon, cos, sin);
  write.Store(keys);
  return keys;
}

at::Tensor Kernels::KeepValues(const at::Tensor& x, const CacheWrite& write) {
  at::Tensor values = x.to(dtype_);
  write.Store(values);
  return values;
}

at::Tensor Kernels::Activate(Activation activation, const at::Tensor& x) {
  return Activated(activation, x);
}

at::Tensor Kernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  return Activated(activation, gate).mul_(up).to(dtype_);
}

at::Tensor Kernels::GatedProducts(Activation activation, Linear& gate, Linear& up,
                                  const at::Tensor& x) {
  return Gate(activation, gate.Apply(x), up.Apply(x));
}

at::Tensor Kernels::Convolve(const at::Tensor& earlier, const at::Tensor& x,
                             const at::Tensor& sources, const at::Tensor& weight) {
  const at::Tensor rows = at::cat({earlier, x});
  const at::Tensor taps = sources.view({x.size(0), weight.size(0)});
  const at::Tensor sum = x.new_zeros(x.sizes());
  for (int64_t tap = 0; tap < weight.size(0); ++tap) {
    sum.addcmul_(rows.index_select(0, taps.select(1, tap)), weight[tap]);
  }
  return at::silu(sum);
}

at::Tensor Kernels::LabelLogits(const at::Tensor& normed, const at::Tensor& head,
                                const at::Tensor& rows, const at::Tensor& labels) {
  constexpr int64_t kAtOnce = 2048;
  std::vector<at::Tensor> parts;
  for (int64_t first = 0; first < labels.size(0); first += kAtOnce) {
    const auto gather = [&](const at::Tensor& from, const at::Tensor& indices) {
      return from.index_select(0, indices.slice(0, first, first + kAtOnce));
    };
    parts.push_back(gather(normed, rows).mul_(gather(head, labels)).sum(1));
  }
  return at::cat(parts);
}

}  // namespace canvass
