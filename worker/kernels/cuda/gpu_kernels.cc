#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {

GpuKernels::GpuKernels(std::shared_ptr<Gpu> gpu, c10::ScalarType dtype)
    : Kernels(gpu->device(), dtype, gpu->stream()),
      gpu_(std::move(gpu)),
      arguments_(*gpu_),
      runner_(*gpu_, paths_) {}

at::Tensor GpuKernels::Place(const at::Tensor& table) {
  return table.to(device(), dtype()).contiguous();
}

at::Tensor GpuKernels::AddNorm(const at::Tensor& residual, const at::Tensor& update,
                               const at::Tensor& weight, float epsilon) {
  if (!paths_.on(Path::kAddNorm)) return Kernels::AddNorm(residual, update, weight, epsilon);
  at::Tensor out = residual.new_empty(residual.sizes(), dtype());
  gpu_->Launch(AddNormCall{.x = arguments_.Of(residual),
                           .update = arguments_.Of(update),
                           .weight = arguments_.Of(weight),
                           .out = arguments_.NumbersOf(out),
                           .rows = SizeOf(residual, 0),
                           .width = SizeOf(residual, 1),
                           .weight_rows = 1,
                           .epsilon = epsilon});
  return out;
}

at::Tensor GpuKernels::Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon) {
  if (!paths_.on(Path::kAddNorm)) return Kernels::Norm(x, weight, epsilon);
  gpu_->Launch(AddNormCall{.x = arguments_.Of(x),
                           .weight = arguments_.Of(weight),
                           .out = arguments_.NumbersOf(x),
                           .rows = SizeOf(x, 0) * SizeOf(x, 1),
                           .width = SizeOf(x, 2),
                           .weight_rows = static_cast<int>(weight.numel() / x.size(2)),
                           .epsilon = epsilon});
  return x;
}

std::vector<at::Tensor> GpuKernels::PrepareHeads(std::span<const Heads> all, float epsilon) {
  if (!paths_.on(Path::kNormRope)) {
    std::vector<Heads> dense(all.begin(), all.end());
    for (Heads& heads : dense) heads.x = DenseFloats(heads.x);
    return Kernels::PrepareHeads(dense, epsilon);
  }
  TORCH_INTERNAL_ASSERT(all.size() <= NormRopeCall::kMaxParts);
  std::vector<at::Tensor> results(all.size());
  NormRopeCall call{.epsilon = epsilon};
  for (size_t i = 0; i < all.size(); ++i) {
    const auto& [x, weight, cos, sin, write] = all[i];
    if (!x.defined()) continue;
    results[i] = x.new_empty(x.sizes(), dtype());
    call.dim = SizeOf(x, 2);
    call.parts[i] = {.x = arguments_.RowsOf(x),
                     .weight = arguments_.Of(weight),
                     .cos = arguments_.Of(cos),
                     .sin = arguments_.Of(sin),
                     .page_of_row = arguments_.Of<int64_t>(write.page_of_row),
                     .out = arguments_.NumbersOf(results[i]),
                     .pool = arguments_.NumbersOf(write.pool),
                     .rows = SizeOf(x, 0),
                     .heads = SizeOf(x, 1),
                     .pairs = cos.defined() ? SizeOf(cos, 1) : 0};
  }
  gpu_->Launch(call);
  return results;
}

at::Tensor GpuKernels::Activate(Activation activation, const at::Tensor& x) {
  if (!paths_.on(Path::kGate)) return Kernels::Activate(activation, x);
  gpu_->Launch(GateCall{
      arguments_.RowsOf(x), {}, arguments_.NumbersOf(x), SizeOf(x, 0), SizeOf(x, 1), activation});
  return x;
}

at::Tensor GpuKernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  if (!paths_.on(Path::kGate)) return Kernels::Gate(activation, DenseFloats(gate), DenseFloats(up));
  at::Tensor out = gate.new_empty(gate.sizes(), dtype());
  gpu_->Launch(GateCall{arguments_.RowsOf(gate), arguments_.RowsOf(up), arguments_.NumbersOf(out),
                        SizeOf(gate, 0), SizeOf(gate, 1), activation});
  return out;
}

at::Tensor GpuKernels::GatedNorm(Activation activation, const at::Tensor& gate, const at::Tensor& x,
                                 const at::Tensor& weight, float epsilon) {
  if (!paths_.on(Path::kGate)) return Kernels::GatedNorm(activation, gate, x, weight, epsilon);
  at::Tensor out = gate.new_empty(gate.sizes(), dtype());
  gpu_->Launch(GatedNormCall{arguments_.RowsOf(gate), arguments_.Of(x), arguments_.Of(weight),
                             arguments_.NumbersOf(out), SizeOf(x, 0), SizeOf(x, 1), SizeOf(x, 2),
                             epsilon, activation});
  return out;
}

at::Tensor GpuKernels::LabelLogits(const at::Tensor& normed, const at::Tensor& head,
                                   const at::Tensor& rows, const at::Tensor& labels) {
  if (!paths_.on(Path::kLabelHead)) return Kernels::LabelLogits(normed, head, rows, labels);
  at::Tensor out = normed.new_empty(labels.sizes());
  gpu_->Launch(LabelHeadCall{.normed = arguments_.Of(normed),
                             .head = arguments_.NumbersOf(head),
                             .rows = arguments_.Of<int64_t>(rows),
                             .labels = arguments_.Of<int64_t>(labels),
                             .out = arguments_.Of(out),
                             .count = SizeOf(labels, 0),
                             .width = SizeOf(head, 1)});
  return out;
}

}  // namespace canvass::cuda
