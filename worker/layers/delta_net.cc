// Gated DeltaNet, over the tree of a pass.
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>

#include <vector>

#include "worker/layers/convolution.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"

namespace canvass {
namespace {

// One rank's heads, and where their numbers lie among those of all.
struct DeltaShare {
  DeltaShare(const DeltaShape& all, Rank rank)
      : heads(rank.Heads(all.value_heads)), values(heads.Times(all.value_dim)) {
    const Slice keys = rank.Heads(all.key_heads);
    shape = {keys.count, heads.count, all.key_dim, all.value_dim};
    qkv = {keys.Times(all.key_dim), keys.Times(all.key_dim, all.key_width()),
           heads.Times(all.value_dim, 2 * all.key_width())};
  }

  Slice heads, values;
  DeltaShape shape;
  std::vector<Slice> qkv;
};

class DeltaNet final : public Mixer {
 public:
  DeltaNet(const DecoderSpec& model, const DeltaNetSpec& spec, const Weights& weights,
           CachePools& pools)
      : spec_(spec),
        own_(spec.shape, weights.rank()),
        kernels_(weights.kernels()),
        convolution_(weights, spec.shape.qkv_width(), own_.qkv, spec.conv_taps, 1, pools),
        // This norm's weight has no offset, whatever the others have.
        norm_(weights.Floats("norm.weight", {spec.shape.value_dim}), model.norm_epsilon, kernels_),
        output_(
            weights.Inputs("out_proj", model.hidden_size, spec.shape.value_width(), own_.values)),
        rate_(Take(weights.Floats("A_log", {spec.shape.value_heads}), {{own_.heads}}).exp().neg()),
        step_bias_(Take(weights.Floats("dt_bias", {spec.shape.value_heads}), {{own_.heads}})),
        pool_(pools.PerSnapshot({own_.heads.count, kernels_.DeltaSnapshotWidth(own_.shape)})) {
    const int64_t hidden = model.hidden_size;
    if (spec.fused_by_key_head) {
      LoadFused(weights, hidden);
      return;
    }
    qkv_ = weights.Outputs("in_proj_qkv", spec.shape.qkv_width(), hidden, own_.qkv);
    gate_ = weights.Outputs("in_proj_z", spec.shape.value_width(), hidden, {{own_.values}});
    beta_ = weights.Outputs("in_proj_b", spec.shape.value_heads, hidden, {{own_.heads}});
    step_ = weights.Outputs("in_proj_a", spec.shape.value_heads, hidden, {{own_.heads}});
  }

  at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows) override {
    // In f64, where libtorch's vector and scalar versions round to the same f32.
    const at::Tensor step = at::softplus(step_->Apply(x).add_(step_bias_).to(at::kDouble));
    const at::Tensor recalled =
        kernels_.DeltaRule({.pass = context.pass(),
                            .shape = own_.shape,
                            .qkv = convolution_.Apply(qkv_->Apply(x), context),
                            .log_decay = step.to(at::kFloat).mul_(rate_),
                            .beta = kernels_.Activate(Activation::kSigmoid, beta_->Apply(x)),
                            .snapshots = pool_,
                            .plan = context.Delta()});
    const at::Tensor asking = context.Select(x, rows);
    if (asking.size(0) == 0) return {};
    return kernels_.collectives().Sum(
        output_->Apply(kernels_.Gate(spec_.output_gate, gate_->Apply(asking),
                                     norm_.Overwrite(context.Select(recalled, rows)).flatten(1))));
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
      return split;
    };
    const int64_t heads = shape.value_heads / shape.key_heads;
    const int64_t values = heads * shape.value_dim;
    const auto qkvz = parts("in_proj_qkvz.weight", shape.qkv_width() + shape.value_width(),
                            {shape.key_dim, shape.key_dim, values, values});
    const auto ba = parts("in_proj_ba.weight", 2 * shape.value_heads, {heads, heads});
    qkv_ = kernels_.MakeLinear(Take(at::cat({qkvz[0], qkvz[1], qkvz[2]}), own_.qkv), {});
    gate_ = kernels_.MakeLinear(Take(qkvz[3], {{own_.values}}), {});
    beta_ = kernels_.MakeLinear(Take(ba[0], {{own_.heads}}), {});
    step_ = kernels_.MakeLinear(Take(ba[1], {{own_.heads}}), {});
  }

  DeltaNetSpec spec_;
  DeltaShare own_;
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
