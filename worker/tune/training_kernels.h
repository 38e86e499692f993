// Kernels whose results have gradients, with a low-rank update on each projection.
#pragma once

#include <ATen/core/Tensor.h>
#include <map>
#include <string>

#include "worker/kernels/kernels.h"
#include "worker/tune/lora.h"

namespace canvass {

// Keeps each pass's result with its autograd graph, for the backward pass.
class TrainingRunner final : public PassRunner {
 public:
  using PassRunner::PassRunner;

  at::Tensor Run(absl::FunctionRef<at::Tensor()> compute) override;

  at::Tensor outputs;  // Of the last pass, by kind of read-out.
};

// The plain kernels, but for the writes in place that autograd cannot follow.
class TrainingKernels final : public Kernels {
 public:
  struct Factor {
    at::Tensor value, mean, square;  // The last two are Adam's moments.
  };

  explicit TrainingKernels(const LoraOptions& options);

  TrainingRunner& runner() override { return runner_; }
  bool differentiable() const override { return true; }
  std::unique_ptr<Linear> Adapt(const std::string& name, int64_t outputs, int64_t inputs,
                                std::unique_ptr<Linear> linear) override;
  at::Tensor AddNorm(const at::Tensor& residual, const at::Tensor& update, const at::Tensor& weight,
                     float epsilon) override;
  at::Tensor Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) override;
  at::Tensor Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) override;
  // The pass must have no prefix.
  std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                               std::span<const int32_t> query_rows, int window,
                                               int head_dim) override;

  std::map<std::string, Factor> factors;  // By PEFT's names.

 private:
  LoraOptions options_;
  TrainingRunner runner_;
};

}  // namespace canvass
