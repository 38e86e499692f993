// Gated DeltaNet on the GPU: one launch for all that a row needs alone, and one for each level.
#include "worker/kernels/cuda/delta_walks.h"
#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {
namespace {

// A graph has room for a state, its questions and the labels under those.
constexpr int64_t kGraphLevels = 3;
constexpr int64_t kGraphStepsPerPiece = 8;

template <typename Entry>
at::Tensor UploadEntries(GraphRunner& runner, std::vector<Entry>& entries, int64_t room) {
  constexpr size_t kFields = sizeof(Entry) / sizeof(int32_t);
  entries.resize(runner.Padded(std::ssize(entries), room));
  return runner.Table({reinterpret_cast<const int32_t*>(entries.data()), entries.size() * kFields},
                      kFields);
}

}  // namespace

at::Tensor GpuKernels::LaunchConvolution(const at::Tensor& x, const Lookback& lookback,
                                         const at::Tensor& pool, const at::Tensor& weight,
                                         const ConvolveCall::Delta& delta) {
  at::Tensor out = x.new_empty(x.sizes(), at::kFloat);
  gpu_->Launch(ConvolveCall{.x = arguments_.RowsOf(x),
                            .pool = arguments_.Of(pool),
                            .sources = arguments_.Of<int64_t>(lookback.sources()),
                            .saves = arguments_.Of<int64_t>(lookback.saves()),
                            .weight = arguments_.Of(weight),
                            .out = arguments_.Of(out),
                            .rows = SizeOf(x, 0),
                            .width = SizeOf(x, 1),
                            .taps = SizeOf(weight, 0),
                            .num_saves = SizeOf(lookback.saves(), 0) / 2,
                            .delta = delta});
  return out;
}

at::Tensor GpuKernels::Convolve(const at::Tensor& x, const Lookback& lookback,
                                const at::Tensor& pool, const at::Tensor& weight) {
  return paths_.on(Path::kConvolve) ? LaunchConvolution(x, lookback, pool, weight, {})
                                    : Kernels::Convolve(x, lookback, pool, weight);
}

DeltaPlan GpuKernels::PlanDeltaRule(const PackedPass& pass) {
  DeltaWalks walks(pass);
  const int64_t pieces = runner_.pieces();
  DeltaPlan plan{.steps = UploadEntries(runner_, walks.steps, kGraphStepsPerPiece * pieces),
                 .stashes = runner_.Padded(walks.stashes, pieces / 2)};
  runner_.AddToGraphKey(plan.stashes);
  walks.levels.resize(runner_.Padded(std::ssize(walks.levels), kGraphLevels));
  for (std::vector<DeltaWalk>& level : walks.levels)
    plan.levels.push_back(UploadEntries(runner_, level, pieces));
  return plan;
}

at::Tensor GpuKernels::GatedDeltaNet(const DeltaLayer& layer, const DeltaNetInputs& inputs) {
  const DeltaShape& shape = layer.shape;
  if (!paths_.Take(Path::kDeltaRule, shape.key_dim <= DeltaCall::kMaxKeyDim)) {
    return Kernels::GatedDeltaNet(
        layer, {inputs.pass, inputs.lookback, inputs.plan, DenseFloats(inputs.qkv),
                DenseFloats(inputs.beta), DenseFloats(inputs.step)});
  }
  const int64_t rows = inputs.qkv.size(0);
  const at::Tensor gates = layer.rate.new_empty({rows, 2, shape.value_heads});
  const ConvolveCall::Delta delta{.beta = arguments_.RowsOf(inputs.beta),
                                  .step = arguments_.RowsOf(inputs.step),
                                  .rate = arguments_.Of(layer.rate),
                                  .step_bias = arguments_.Of(layer.step_bias),
                                  .gates = arguments_.Of(gates),
                                  .key_heads = static_cast<int>(shape.key_heads),
                                  .key_dim = static_cast<int>(shape.key_dim),
                                  .value_heads = static_cast<int>(shape.value_heads)};
  const at::Tensor qkv =
      LaunchConvolution(inputs.qkv, inputs.lookback, layer.history, layer.conv_weight, delta);
  const at::Tensor stashes =
      qkv.new_empty({inputs.plan.stashes, shape.value_heads, DeltaSnapshotWidth(shape)});
  at::Tensor out = qkv.new_empty({rows, shape.value_heads, shape.value_dim});
  for (const at::Tensor& level : inputs.plan.levels) {
    gpu_->Launch(DeltaCall{
        .qkv = arguments_.Of(qkv),
        .gates = delta.gates,
        .walks = reinterpret_cast<const DeltaWalk*>(arguments_.Of<int32_t>(level)),
        .steps = reinterpret_cast<const DeltaStep*>(arguments_.Of<int32_t>(inputs.plan.steps)),
        .snapshots = arguments_.Of(layer.snapshots),
        .stashes = arguments_.Of(stashes),
        .out = arguments_.Of(out),
        .num_walks = SizeOf(level, 0),
        .key_heads = delta.key_heads,
        .value_heads = delta.value_heads,
        .key_dim = delta.key_dim,
        .value_dim = static_cast<int>(shape.value_dim)});
  }
  return out;
}

}  // namespace canvass::cuda
