// The fast path for x86-64 CPUs.
#pragma once

#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/kernels.h"

namespace canvass::cpu {

class Projections;

// Prepacked products, and fused vector kernels chosen for the CPU at run time.
class TunedKernels : public Kernels {
 public:
  // With `int8`, the large products round their weights and inputs further, to eight bits.
  explicit TunedKernels(c10::ScalarType dtype, bool int8 = false,
                        Instructions instructions = Instructions::Detect());
  ~TunedKernels() override;

  bool identical_bits() const override { return true; }
  void BeginLoading(const std::string& folder, std::span<const std::string> files) override;
  void FinishLoading() override;
  std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias) override;
  at::Tensor AddNorm(const at::Tensor& residual, const at::Tensor& update, const at::Tensor& weight,
                     float epsilon) override;
  at::Tensor NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                      const at::Tensor& cos, const at::Tensor& sin) override;
  at::Tensor KeepKeys(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                      const at::Tensor& cos, const at::Tensor& sin,
                      const CacheWrite& write) override;
  at::Tensor KeepValues(const at::Tensor& x, const CacheWrite& write) override;
  at::Tensor Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) override;
  at::Tensor Activate(Activation activation, const at::Tensor& x) override;
  at::Tensor Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) override;
  at::Tensor GatedProducts(Activation activation, JoinedLinear& gate_and_up,
                           const at::Tensor& x) override;
  at::Tensor LabelLogits(const at::Tensor& normed, const at::Tensor& head, const at::Tensor& rows,
                         const at::Tensor& labels) override;
  at::Tensor Convolve(const at::Tensor& x, const Lookback& lookback, const at::Tensor& pool,
                      const at::Tensor& weight) override;
  at::Tensor DeltaRule(const DeltaInputs& inputs) override;
  int64_t DeltaSnapshotWidth(const DeltaShape& shape) const override;
  std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                               std::span<const int32_t> query_rows, int window,
                                               int head_dim) override;

 private:
  Arithmetic attention_;
  std::unique_ptr<Projections> projections_;
};

}  // namespace canvass::cpu
