#include "worker/kernels/cuda/gpu_kernels.h"

#include <ATen/ops/from_blob.h>

#include "worker/kernels/cuda/delta_walk.h"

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

at::Tensor GpuKernels::Rotate(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                              const at::Tensor& cos, const at::Tensor& sin,
                              const CacheWrite* write) {
  at::Tensor out = x.new_empty(x.sizes(), dtype());
  NormRopeCall call{.x = arguments_.Of(x),
                    .weight = arguments_.Of(norm_weight),
                    .cos = arguments_.Of(cos),
                    .sin = arguments_.Of(sin),
                    .out = arguments_.NumbersOf(out),
                    .rows = SizeOf(x, 0),
                    .heads = SizeOf(x, 1),
                    .dim = SizeOf(x, 2),
                    .pairs = cos.defined() ? SizeOf(cos, 1) : 0,
                    .epsilon = epsilon};
  if (write != nullptr) {
    call.page_of_row = arguments_.Of<int64_t>(write->page_of_row);
    call.pool = arguments_.NumbersOf(write->pool);
  }
  gpu_->Launch(call);
  return out;
}

at::Tensor GpuKernels::NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                                const at::Tensor& cos, const at::Tensor& sin) {
  return paths_.on(Path::kNormRope) ? Rotate(x, norm_weight, epsilon, cos, sin, nullptr)
                                    : Kernels::NormRope(x, norm_weight, epsilon, cos, sin);
}

at::Tensor GpuKernels::KeepKeys(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                                const at::Tensor& cos, const at::Tensor& sin,
                                const CacheWrite& write) {
  return paths_.on(Path::kNormRope) ? Rotate(x, norm_weight, epsilon, cos, sin, &write)
                                    : Kernels::KeepKeys(x, norm_weight, epsilon, cos, sin, write);
}

at::Tensor GpuKernels::KeepValues(const at::Tensor& x, const CacheWrite& write) {
  return paths_.on(Path::kNormRope) ? Rotate(x, {}, 0, {}, {}, &write)
                                    : Kernels::KeepValues(x, write);
}

at::Tensor GpuKernels::Activate(Activation activation, const at::Tensor& x) {
  if (!paths_.on(Path::kGate)) return Kernels::Activate(activation, x);
  gpu_->Launch(GateCall{arguments_.Of(x), nullptr, arguments_.NumbersOf(x), x.numel(), activation});
  return x;
}

at::Tensor GpuKernels::Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up) {
  if (!paths_.on(Path::kGate)) return Kernels::Gate(activation, gate, up);
  at::Tensor out = gate.new_empty(gate.sizes(), dtype());
  gpu_->Launch(GateCall{arguments_.Of(gate), arguments_.Of(up), arguments_.NumbersOf(out),
                        gate.numel(), activation});
  return out;
}

at::Tensor GpuKernels::Convolve(const at::Tensor& earlier, const at::Tensor& x,
                                const at::Tensor& sources, const at::Tensor& weight) {
  if (!paths_.on(Path::kConvolve)) return Kernels::Convolve(earlier, x, sources, weight);
  at::Tensor out = x.new_empty(x.sizes());
  gpu_->Launch(ConvolveCall{.earlier = arguments_.Of(earlier),
                            .x = arguments_.Of(x),
                            .sources = arguments_.Of<int64_t>(sources),
                            .weight = arguments_.Of(weight),
                            .out = arguments_.Of(out),
                            .rows = SizeOf(x, 0),
                            .earlier_rows = SizeOf(earlier, 0),
                            .width = SizeOf(x, 1),
                            .taps = SizeOf(weight, 0)});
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

DeltaPlan GpuKernels::PlanDeltaRule(const PackedPass& pass) {
  DeltaWalk walk(pass);
  walk.steps.resize(runner_.Padded(std::ssize(walk.steps), 64), DeltaWalk::kIdle);
  const int64_t stashes = runner_.Padded(std::max(walk.stashes, 1), 4);
  runner_.AddToGraphKey(stashes);
  constexpr int64_t kFields = sizeof(DeltaStep) / sizeof(int32_t);
  return {
      runner_.Upload(at::from_blob(walk.steps.data(), {std::ssize(walk.steps), kFields}, at::kInt)),
      stashes};
}

at::Tensor GpuKernels::DeltaRule(const DeltaInputs& inputs) {
  const DeltaShape& shape = inputs.shape;
  if (!paths_.on(Path::kDeltaRule) || shape.key_dim > DeltaCall::kMaxKeyDim) {
    runner_.Forgo();
    return Kernels::DeltaRule(inputs);
  }
  const at::Tensor steps(inputs.plan.steps);
  const at::Tensor stashes =
      inputs.qkv.new_empty({inputs.plan.stashes, shape.value_heads, DeltaSnapshotWidth(shape)});
  at::Tensor out = inputs.qkv.new_empty({inputs.qkv.size(0), shape.value_heads, shape.value_dim});
  gpu_->Launch(DeltaCall{.qkv = arguments_.Of(inputs.qkv),
                         .log_decay = arguments_.Of(inputs.log_decay),
                         .beta = arguments_.Of(inputs.beta),
                         .steps = reinterpret_cast<const DeltaStep*>(arguments_.Of<int32_t>(steps)),
                         .snapshots = arguments_.Of(inputs.snapshots),
                         .stashes = arguments_.Of(stashes),
                         .out = arguments_.Of(out),
                         .num_steps = SizeOf(steps, 0),
                         .key_heads = static_cast<int>(shape.key_heads),
                         .value_heads = static_cast<int>(shape.value_heads),
                         .key_dim = static_cast<int>(shape.key_dim),
                         .value_dim = static_cast<int>(shape.value_dim)});
  return out;
}

}  // namespace canvass::cuda
