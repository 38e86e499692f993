// Gated DeltaNet, over the tree of a pass.
#include <ATen/ops/cat.h>

#include <array>
#include <vector>

#include "worker/layers/convolution.h"
#include "worker/layers/mixer.h"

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
        // This norm's weight has no offset, whatever the others have.
        norm_weight_(weights.Floats("norm.weight", {spec.shape.value_dim})),
        epsilon_(model.norm_epsilon),
        output_(
            weights.Inputs("out_proj", model.hidden_size, spec.shape.value_width(), own_.values)) {
    const Convolution convolution(weights, spec.shape.qkv_width(), own_.qkv, spec.conv_taps, 1,
                                  pools);
    const auto for_heads = [&](const std::string& name) {
      return Take(weights.Floats(name, {spec.shape.value_heads}), {{own_.heads}});
    };
    layer_ = {.shape = own_.shape,
              .conv_weight = convolution.weight(),
              .history = convolution.pool(),
              .rate = for_heads("A_log").exp().neg(),
              .step_bias = for_heads("dt_bias"),
              .snapshots =
                  pools.PerSnapshot({own_.heads.count, kernels_.DeltaSnapshotWidth(own_.shape)})};
    auto [qkv, beta, step, gate] = spec.fused_by_key_head ? LoadFused(weights, model.hidden_size)
                                                          : LoadApart(weights, model.hidden_size);
    inputs_ = kernels_.Join(std::move(qkv), std::move(beta), std::move(step), std::move(gate));
  }

  at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows,
                   const at::Tensor& residual) override {
    const std::vector<at::Tensor> projected = inputs_->Apply(x, kGate, context.Select(x, rows));
    const at::Tensor recalled = kernels_.GatedDeltaNet(
        layer_, {context.pass(), context.Taps(spec_.conv_taps), context.Delta(), projected[kQkv],
                 projected[kBeta], projected[kStep]});
    if (!projected[kGate].defined()) return {};
    return kernels_.Update(
        *output_,
        kernels_.GatedNorm(spec_.output_gate, projected[kGate], context.Select(recalled, rows),
                           norm_weight_, epsilon_),
        residual);
  }

 private:
  enum Part { kQkv, kBeta, kStep, kGate, kParts };
  using Parts = std::array<std::unique_ptr<Linear>, kParts>;

  Parts LoadApart(const Weights& weights, int64_t hidden) const {
    const DeltaShape& shape = spec_.shape;
    return {weights.Outputs("in_proj_qkv", shape.qkv_width(), hidden, own_.qkv),
            weights.Outputs("in_proj_b", shape.value_heads, hidden, {{own_.heads}}),
            weights.Outputs("in_proj_a", shape.value_heads, hidden, {{own_.heads}}),
            weights.Outputs("in_proj_z", shape.value_width(), hidden, {{own_.values}})};
  }

  // The stored rows go key head by key head: its q, k, v and z in one tensor, b and a in the other.
  Parts LoadFused(const Weights& weights, int64_t hidden) const {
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
    return {kernels_.MakeLinear(Take(at::cat({qkvz[0], qkvz[1], qkvz[2]}), own_.qkv), {}),
            kernels_.MakeLinear(Take(ba[0], {{own_.heads}}), {}),
            kernels_.MakeLinear(Take(ba[1], {{own_.heads}}), {}),
            kernels_.MakeLinear(Take(qkvz[3], {{own_.values}}), {})};
  }

  DeltaNetSpec spec_;
  DeltaShare own_;
  Kernels& kernels_;
  at::Tensor norm_weight_;
  float epsilon_;
  std::unique_ptr<Linear> output_;
  std::unique_ptr<JoinedLinear> inputs_;
  DeltaLayer layer_;
};

}  // namespace

std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const DeltaNetSpec& spec,
                                 const Weights& weights, CachePools& pools) {
  return std::make_unique<DeltaNet>(model, spec, weights.Under("linear_attn"), pools);
}

}  // namespace canvass
