// Gated DeltaNet, over the tree of a pass.
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>

#include <vector>

#include "worker/layers/convolution.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"

namespace canvass {
namespace {

class DeltaNet final : public Mixer {
 public:
  DeltaNet(const DecoderSpec& model, const DeltaNetSpec& spec, const Weights& weights,
           CachePools& pools)
      : spec_(spec),
        kernels_(weights.kernels()),
        convolution_(weights, spec.shape.qkv_width(), spec.conv_taps, 1, pools),
        // This norm's weight has no offset, whatever the others have.
        norm_(weights.Floats("norm.weight", {spec.shape.value_dim}), model.norm_epsilon, kernels_),
        output_(weights.Projection("out_proj", model.hidden_size, spec.shape.value_width())),
        rate_(weights.Floats("A_log", {spec.shape.value_heads}).exp().neg()),
        step_bias_(weights.Floats("dt_bias", {spec.shape.value_heads})),
        pool_(
            pools.PerSnapshot({spec.shape.value_heads, kernels_.DeltaSnapshotWidth(spec.shape)})) {
    if (spec.fused_by_key_head) {
      LoadFused(weights, model.hidden_size);
      return;
    }
    qkv_ = weights.Projection("in_proj_qkv", spec.shape.qkv_width(), model.hidden_size);
    gate_ = weights.Projection("in_proj_z", spec.shape.value_width(), model.hidden_size);
    beta_ = weights.Projection("in_proj_b", spec.shape.value_heads, model.hidden_size);
    step_ = weights.Projection("in_proj_a", spec.shape.value_heads, model.hidden_size);
  }

  at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows) override {
    // In f64, where libtorch's vector and scalar versions round to the same f32.
    const at::Tensor step = at::softplus(step_->Apply(x).add_(step_bias_).to(at::kDouble));
    const at::Tensor recalled =
        kernels_.DeltaRule({.pass = context.pass(),
                            .shape = spec_.shape,
                            .qkv = convolution_.Apply(qkv_->Apply(x), context),
                            .log_decay = step.to(at::kFloat).mul_(rate_),
                            .beta = kernels_.Activate(Activation::kSigmoid, beta_->Apply(x)),
                            .snapshots = pool_});
    const at::Tensor asking = context.Select(x, rows);
    if (asking.size(0) == 0) return {};
    return output_->Apply(
        kernels_.Gate(spec_.output_gate, gate_->Apply(asking),
                      norm_.Overwrite(context.Select(recalled, rows)).flatten(1)));
  }

 private:
  // The stored rows go key head by key head: its q, k, v and z in one tensor, b and a in the other.
  void LoadFused(const Weights& weights, int64_t hidden) {
    const DeltaShape& shape = spec_.shape;
    const auto parts = [&](const std::string& name, int64_t rows, at::IntArrayRef sizes) {
      std::vector<at::Tensor> split = weights.View(name, {rows, hidden})
                                          .unflatten(0, {shape.key_heads, -1})
                                          .split_with_sizes(sizes, 1);
      for (at::Tensor& part : split) part = part.flatten(0, 1).clone();
      weights.Release(name);
      return split;
    };
    const int64_t heads = shape.value_heads / shape.key_heads;
    const int64_t values = heads * shape.value_dim;
    const auto qkvz = parts("in_proj_qkvz.weight", shape.qkv_width() + shape.value_width(),
                            {shape.key_dim, shape.key_dim, values, values});
    const auto ba = parts("in_proj_ba.weight", 2 * shape.value_heads, {heads, heads});
    qkv_ = kernels_.MakeLinear(at::cat({qkvz[0], qkvz[1], qkvz[2]}), {});
    gate_ = kernels_.MakeLinear(qkvz[3], {});
    beta_ = kernels_.MakeLinear(ba[0], {});
    step_ = kernels_.MakeLinear(ba[1], {});
  }

  DeltaNetSpec spec_;
  Kernels& kernels_;
  Convolution convolution_;
  Norm norm_;
  std::unique_ptr<Linear> output_, qkv_, gate_, beta_, step_;
  at::Tensor rate_, step_bias_;  // [value heads]
  at::Tensor pool_;
};

}  // namespace

std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const DeltaNetSpec& spec,
                                 const Weights& weights, CachePools& pools) {
  return std::make_unique<DeltaNet>(model, spec, weights.Under("linear_attn"), pools);
}

}  // namespace canvass
