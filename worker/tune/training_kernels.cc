#include "worker/tune/training_kernels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "worker/checkpoint/adapter.h"
#include "worker/engine/strategies/noise.h"

namespace canvass {
namespace {

constexpr std::array<std::string_view, 10> kAdapted = {
    "q_proj",  "k_proj",    "v_proj",      "o_proj",    "gate_proj",
    "up_proj", "down_proj", "in_proj_qkv", "in_proj_z", "out_proj"};

class LoraLinear final : public Linear {
 public:
  LoraLinear(std::unique_ptr<Linear> base, at::Tensor a, at::Tensor b, double scale)
      : base_(std::move(base)), a_(std::move(a)), b_(std::move(b)), scale_(scale) {}

  at::Tensor Apply(const at::Tensor& x) override {
    return base_->Apply(x).addmm(at::linear(x.to(at::kFloat), a_), b_.t(), 1, scale_);
  }

 private:
  std::unique_ptr<Linear> base_;
  at::Tensor a_, b_;
  double scale_;
};

// One fused call under a mask. Its gradient is far quicker than those of many small segments.
class MaskedAttention final : public TreeAttention {
 public:
  MaskedAttention(at::Tensor mask, std::unique_ptr<TreeAttention> sparse)
      : mask_(std::move(mask)), sparse_(std::move(sparse)) {}

  at::Tensor Attend(const Inputs& in) const override {
    if (in.selected != nullptr) return sparse_->Attend(in);
    const auto by_head = [&](const at::Tensor& x) {
      return x.repeat_interleave(in.queries.size(1) / x.size(1), 1).transpose(0, 1).unsqueeze(0);
    };
    return at::scaled_dot_product_attention(by_head(in.queries), by_head(in.keys),
                                            by_head(in.values), mask_, /*dropout_p=*/0,
                                            /*is_causal=*/false, in.scale)
        .squeeze(0)
        .transpose(0, 1)
        .flatten(1)
        .contiguous();
  }

 private:
  at::Tensor mask_;  // [queries, rows], added to the scores.
  std::unique_ptr<TreeAttention> sparse_;
};

}  // namespace

TrainingKernels::TrainingKernels(const LoraOptions& options)
    : Kernels(options.gpu < 0 ? c10::Device(c10::kCPU)
                              : c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(options.gpu)),
              options.bf16 ? at::kBFloat16 : at::kFloat),
      options_(options),
      runner_(device()) {}

std::unique_ptr<Linear> TrainingKernels::Adapt(const std::string& name, int64_t outputs,
                                               int64_t inputs, std::unique_ptr<Linear> linear) {
  if (std::ranges::count(kAdapted, name.substr(name.rfind('.') + 1)) == 0) return linear;
  const at::Tensor a = at::empty({options_.rank, inputs}, at::kFloat);
  const Noise noise = Noise(options_.seed).Of(factors.size());
  for (int64_t i = 0; i < a.numel(); ++i)
    a.data_ptr<float>()[i] = static_cast<float>((2 * noise.Uniform(i) - 1) / std::sqrt(inputs));
  const auto add = [&](char which, const at::Tensor& start) {
    const at::Tensor value = start.to(device());
    factors[AdapterTensorName(name, which)] = {value, at::zeros_like(value), at::zeros_like(value)};
    return value.requires_grad_();
  };
  return std::make_unique<LoraLinear>(std::move(linear), add('A', a),
                                      add('B', at::zeros({outputs, options_.rank})),
                                      options_.alpha / options_.rank);
}

at::Tensor TrainingKernels::AddNorm(const at::Tensor& residual, const at::Tensor& update,
                                    const at::Tensor& weight, float epsilon) {
  if (update.defined()) residual.add_(update);
  return Norm(residual, weight, epsilon).to(dtype());
}

at::Tensor TrainingKernels::Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  return RmsNorm(x.clone(), weight, epsilon);
}

at::Tensor TrainingKernels::Gate(Activation activation, const at::Tensor& gate,
                                 const at::Tensor& up) {
  return Activate(activation, gate).mul(up).to(dtype());
}

std::unique_ptr<TreeAttention> TrainingKernels::PlanAttention(const PackedPass& pass,
                                                              std::span<const int32_t> query_rows,
                                                              int window, int head_dim) {
  const at::Tensor mask =
      at::full({std::ssize(query_rows), std::ssize(pass.tokens)}, -HUGE_VAL, at::kFloat);
  float* scores = mask.data_ptr<float>();
  for (const int32_t row : query_rows) {
    const int run = pass.run_of_row[row];
    const int first_seen = pass.FirstSeen(row, window);
    for (const int32_t key : pass.Lineage(run)) {
      if ((key <= row || pass.runs[run].bidirectional) && pass.positions[key] >= first_seen)
        scores[key] = 0;
    }
    scores += pass.tokens.size();
  }
  return std::make_unique<MaskedAttention>(
      mask.to(device(), dtype()), Kernels::PlanAttention(pass, query_rows, window, head_dim));
}

at::Tensor TrainingRunner::Run(absl::FunctionRef<at::Tensor()> compute) {
  outputs.reset();
  outputs = compute();
  return outputs.detach().cpu();
}

}  // namespace canvass
