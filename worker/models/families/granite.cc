// Granite 3: Llama with constant multipliers on its embeddings, scores, blocks and logits.
#include "worker/models/families/parts.h"
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec Granite(const Config& config) {
  DecoderSpec spec = Llama(config);
  const auto multiplier = [&](const char* key) {
    return static_cast<float>(config.Number(key, 1));
  };
  spec.embedding_scale = multiplier("embedding_multiplier");
  spec.logit_divisor = multiplier("logits_scaling");
  const float unit = multiplier("residual_multiplier");
  spec.wiring = BlockWiring{.residual_unit = unit};
  spec.norm_epsilon /= unit * unit;
  for (LayerSpec& layer : spec.layers)
    std::get<AttentionSpec>(layer.mixer).score_scale = multiplier("attention_multiplier");
  return spec;
}

}  // namespace canvass
