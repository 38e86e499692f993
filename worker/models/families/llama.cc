// Llama 3 and SmolLM2.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Llama(const Config& own) {
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 2048})");
  DecoderSpec spec = ReadUniform(config, ReadAttention(config));
  for (LayerSpec& layer : spec.layers) layer.mlp.bias = config.Flag("mlp_bias", false);
  return spec;
}

}  // namespace canvass
