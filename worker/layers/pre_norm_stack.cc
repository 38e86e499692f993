// Layers with a norm before each block.
#include <string>
#include <vector>

#include "worker/layers/feed_forward.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"
#include "worker/layers/stack.h"

namespace canvass {
namespace {

class PreNormStack final : public Stack {
 public:
  PreNormStack(const DecoderSpec& model, const Weights& body, CachePools& pools)
      : final_norm_(model, body, "norm", model.hidden_size) {
    const int hidden = model.hidden_size;
    for (const LayerSpec& spec : model.layers) {
      const Weights weights = body.Under("layers." + std::to_string(layers_.size()));
      layers_.push_back({.before_mixer = {model, weights, "input_layernorm", hidden},
                         .mixer = LoadMixer(model, spec, weights, pools),
                         .before_mlp = {model, weights, "post_attention_layernorm", hidden},
                         .mlp = {spec, hidden, weights}});
    }
  }

  bool Apply(int index, Residual& residual, PassContext& context, Rows rows) override {
    Layer& layer = layers_[index];
    auto& [base, update] = residual;
    update = layer.mixer->Apply(layer.before_mixer.Add(base, update), context, rows);
    if (!update.defined()) return false;
    base = context.Select(base, rows);
    update = layer.mlp.Apply(layer.before_mlp.Add(base, update));
    return true;
  }

  at::Tensor Finish(const Residual& residual) override {
    return final_norm_.Overwrite(residual.base.add(residual.update));
  }

 private:
  struct Layer {
    Norm before_mixer;
    std::unique_ptr<Mixer> mixer;
    Norm before_mlp;
    FeedForward mlp;
  };

  Norm final_norm_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const PreNormWiring& /*wiring*/,
                                 const Weights& body, CachePools& pools) {
  return std::make_unique<PreNormStack>(model, body, pools);
}

}  // namespace canvass
