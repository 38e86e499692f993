// Layers with a norm before and after each block, as in Gemma.
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "worker/layers/experts.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"
#include "worker/layers/per_layer_input.h"
#include "worker/layers/stack.h"

namespace canvass {
namespace {

// Experts that run beside a layer's MLP, each path with norms of its own.
class ExpertsBeside {
 public:
  ExpertsBeside(const DecoderSpec& model, const ExpertsSpec& spec, const Weights& weights)
      : kernels_(weights.kernels()),
        before_router_(
            weights.Floats("router.scale", {model.hidden_size}).div(std::sqrt(model.hidden_size)),
            model.norm_epsilon, weights.kernels()),
        before_(model, weights, "pre_feedforward_layernorm_2", model.hidden_size),
        after_(model, weights, "post_feedforward_layernorm_2", model.hidden_size),
        after_mlp_(model, weights, "post_feedforward_layernorm_1", model.hidden_size),
        router_(weights.Projection("router.proj", spec.count, model.hidden_size)),
        experts_(spec, model.hidden_size, weights.Under("experts"),
                 weights.Floats("router.per_expert_scale", {spec.count})) {}

  // The sum of both paths.
  at::Tensor Join(const at::Tensor& residual, const at::Tensor& mlp_output) {
    const at::Tensor routed = kernels_.collectives().Sum(
        experts_.Apply(before_.Add(residual), router_->Apply(before_router_.Add(residual))));
    return after_mlp_.Overwrite(mlp_output).add_(after_.Overwrite(routed));
  }

 private:
  Kernels& kernels_;
  Norm before_router_, before_, after_, after_mlp_;
  std::unique_ptr<Linear> router_;
  Experts experts_;
};

class SandwichStack final : public Stack {
 public:
  SandwichStack(const DecoderSpec& model, const SandwichWiring& wiring, const Weights& body,
                CachePools& pools)
      : kernels_(body.kernels()), final_norm_(model, body, "norm", model.hidden_size) {
    const int hidden = model.hidden_size;
    for (int i = 0; i < std::ssize(model.layers); ++i) {
      const LayerSpec& spec = model.layers[i];
      const std::string name = "layers." + std::to_string(i);
      const Weights weights = body.Under(name);
      layers_.push_back({.before_mixer = {model, weights, "input_layernorm", hidden},
                         .mixer = LoadMixer(model, spec, weights, pools),
                         .after_mixer = {model, weights, "post_attention_layernorm", hidden},
                         .before_mlp = {model, weights, "pre_feedforward_layernorm", hidden},
                         .mlp = {spec.mlp, hidden, weights.Under("mlp")},
                         .after_mlp = {model, weights, "post_feedforward_layernorm", hidden}});
      Layer& layer = layers_.back();
      if (spec.experts) layer.experts.emplace(model, *spec.experts, weights);
      if (wiring.per_layer_width > 0) {
        layer.input.emplace(model, wiring.per_layer_width, i, body, weights);
      }
      if (wiring.layer_scalar) layer.scalar = weights.Floats("layer_scalar", {1});
      if (!wiring.encoder_name.empty()) {
        layer.causal_scalar =
            body.Root().Under(wiring.encoder_name).Under(name).Floats("layer_scalar", {1});
      }
    }
  }

  bool Apply(int index, Residual& residual, PassContext& context, Rows rows) override {
    Layer& layer = layers_[index];
    at::Tensor& sum = residual.base;
    at::Tensor update = layer.mixer->Apply(layer.before_mixer.Add(sum), context, rows);
    if (!update.defined()) return false;
    sum = context.Select(sum, rows);
    update = kernels_.collectives().Sum(
        layer.mlp.Apply(layer.before_mlp.Add(sum, layer.after_mixer.Overwrite(update))));
    if (layer.experts) update = layer.experts->Join(sum, update);
    sum.add_(layer.after_mlp.Overwrite(update));
    if (layer.input) sum.add_(layer.input->Apply(sum, context, rows));
    if (layer.causal_scalar.defined()) {
      sum.mul_(layer.scalar.where(context.Bidirectional(rows), layer.causal_scalar));
    } else if (layer.scalar.defined()) {
      sum.mul_(layer.scalar);
    }
    return true;
  }

  int Sums(int index) const override { return layers_[index].experts ? 3 : 2; }

  at::Tensor Finish(const Residual& residual) override {
    return final_norm_.Overwrite(residual.base);
  }

 private:
  struct Layer {
    Norm before_mixer;
    std::unique_ptr<Mixer> mixer;
    Norm after_mixer;
    Norm before_mlp;
    Mlp mlp;
    Norm after_mlp;
    std::optional<ExpertsBeside> experts;
    std::optional<PerLayerInput> input;
    at::Tensor scalar, causal_scalar;
  };

  Kernels& kernels_;
  Norm final_norm_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const SandwichWiring& wiring,
                                 const Weights& body, CachePools& pools) {
  return std::make_unique<SandwichStack>(model, wiring, body, pools);
}

}  // namespace canvass
