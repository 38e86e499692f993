// The fast path for NVIDIA GPUs.
#pragma once

#include "worker/kernels/cuda/graph_runner.h"
#include "worker/kernels/cuda/tensors.h"
#include "worker/kernels/kernels.h"

namespace canvass::cuda {

// Products and attention come from libraries, and the rest from our own kernels. Where a path is
// switched off, the plain version runs on the same GPU.
class GpuKernels final : public Kernels {
 public:
  GpuKernels(std::shared_ptr<Gpu> gpu, c10::ScalarType dtype);

  Gpu& gpu() { return *gpu_; }
  Paths& paths() { return paths_; }
  GraphRunner& runner() override { return runner_; }

  std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias) override;
  std::unique_ptr<Mixture> MakeMixture(const MixtureWeights& weights) override;
  at::Tensor Place(const at::Tensor& table) override;

  at::Tensor AddNorm(const at::Tensor& residual, const at::Tensor& update, const at::Tensor& weight,
                     float epsilon) override;
  at::Tensor Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) override;
  std::vector<at::Tensor> PrepareHeads(std::span<const Heads> all, float epsilon) override;
  at::Tensor Activate(Activation activation, const at::Tensor& x) override;
  at::Tensor Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) override;
  at::Tensor GatedNorm(Activation activation, const at::Tensor& gate, const at::Tensor& x,
                       const at::Tensor& weight, float epsilon) override;
  at::Tensor LabelLogits(const at::Tensor& normed, const at::Tensor& head, const at::Tensor& rows,
                         const at::Tensor& labels) override;

  at::Tensor Convolve(const at::Tensor& x, const Lookback& lookback, const at::Tensor& pool,
                      const at::Tensor& weight) override;
  DeltaPlan PlanDeltaRule(const PackedPass& pass) override;
  at::Tensor GatedDeltaNet(const DeltaLayer& layer, const DeltaNetInputs& inputs) override;

  std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                               std::span<const int32_t> query_rows, int window,
                                               int head_dim) override;
  at::Tensor AttendGated(const TreeAttention& attention, const TreeAttention::Inputs& inputs,
                         const at::Tensor& gate) override;

 protected:
  std::unique_ptr<JoinedLinear> JoinAll(std::vector<std::unique_ptr<Linear>> parts) override;

 private:
  at::Tensor LaunchConvolution(const at::Tensor& x, const Lookback& lookback,
                               const at::Tensor& pool, const at::Tensor& weight,
                               const ConvolveCall::Delta& delta);

  std::shared_ptr<Gpu> gpu_;
  Arguments arguments_;
  Paths paths_;
  GraphRunner runner_;
};

}  // namespace canvass::cuda
