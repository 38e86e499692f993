#include "worker/kernels/kernels.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>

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

void Store(const at::Tensor& x, const CacheWrite& write) {
  const at::Tensor rows = write.page_of_row.ge(0).nonzero().squeeze(1);
  if (rows.numel() == 0) return;
  write.pool.index_copy_(0, write.page_of_row.index_select(0, rows), x.index_select(0, rows));
}

}  // namespace

at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  return x.mul(x.square().mean(-1, /*keepdim=*/true).add(epsilon).rsqrt()).mul(weight);
}

std::unique_ptr<Linear> Kernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  return std::make_unique<PlainLinear>(weight.to(device_, dtype_),
                                       bias.defined() ? bias.to(device_, at::kFloat) : bias);
}

at::Tensor Kernels::Place(const at::Tensor& table) { return table.to(device_); }

at::Tensor Kernels::Update(Linear& projection, const at::Tensor& x, const at::Tensor& residual) {
  if (residual.defined() && collectives_.rank().count == 1 && projection.TryAdd(x, residual))
    return {};
  return collectives_.Sum(projection.Apply(x));
}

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
  Store(keys, write);
  return keys;
}

at::Tensor Kernels::KeepValues(const at::Tensor& x, const CacheWrite& write) {
  at::Tensor values = x.to(dtype_);
  Store(values, write);
  return values;
}

std::vector<at::Tensor> Kernels::PrepareHeads(std::span<const Heads> all, float epsilon) {
  std::vector<at::Tensor> results;
  for (const auto& [x, weight, cos, sin, write] : all) {
    if (!x.defined()) {
      results.emplace_back();
    } else if (!cos.defined()) {
      results.push_back(KeepValues(weight.defined() ? Norm(x, weight, epsilon) : x, write));
    } else if (write.pool.defined()) {
      results.push_back(KeepKeys(x, weight, epsilon, cos, sin, write));
    } else {
      results.push_back(NormRope(x, weight, epsilon, cos, sin));
    }
  }
  return results;
}

at::Tensor Kernels::Activate(Activation activation, const at::Tensor& x) {
  return Activated(activation, x);
}

at::Tensor Kernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  return Activated(activation, gate).mul_(up).to(dtype_);
}

at::Tensor Kernels::GatedProducts(Activation activation, JoinedLinear& gate_and_up,
                                  const at::Tensor& x) {
  const std::vector<at::Tensor> both = gate_and_up.Apply(x, 0, x);
  return Gate(activation, both[0], both[1]);
}

at::Tensor Kernels::GatedNorm(Activation activation, const at::Tensor& gate, const at::Tensor& x,
                              const at::Tensor& weight, float epsilon) {
  return Gate(activation, gate, Norm(x, weight, epsilon).flatten(1));
}

at::Tensor Kernels::AttendGated(const TreeAttention& attention, const TreeAttention::Inputs& inputs,
                                const at::Tensor& gate) {
  return Gate(Activation::kSigmoid, gate, attention.Attend(inputs).to(at::kFloat));
}

at::Tensor Kernels::Convolve(const at::Tensor& x, const Lookback& lookback, const at::Tensor& pool,
                             const at::Tensor& weight) {
  lookback.Save(x, pool);
  const at::Tensor sum = x.new_zeros(x.sizes());
  for (int tap = 0; tap < weight.size(0); ++tap)
    sum.addcmul_(lookback.Tap(tap, x, pool), weight[tap]);
  return at::silu(sum);
}

at::Tensor Kernels::GatedDeltaNet(const DeltaLayer& layer, const DeltaNetInputs& inputs) {
  // In f64, where libtorch's vector and scalar versions round to the same f32.
  const at::Tensor step = at::softplus(inputs.step.add_(layer.step_bias).to(at::kDouble));
  return DeltaRule({.pass = inputs.pass,
                    .shape = layer.shape,
                    .qkv = Convolve(inputs.qkv, inputs.lookback, layer.history, layer.conv_weight),
                    .log_decay = step.to(at::kFloat).mul_(layer.rate),
                    .beta = Activate(Activation::kSigmoid, inputs.beta),
                    .snapshots = layer.snapshots});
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
