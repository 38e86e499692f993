// Mistral: Llama with an optional sliding window.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Mistral(const Config& own) {
  const Config config =
      own.WithDefaults(R"({"num_key_value_heads": 8, "max_position_embeddings": 131072})");
  Require(!config.Has("layer_types"), "layer_types is not supported for this model type");
  AttentionSpec attention = ReadAttention(config);
  attention.window = config.Size("sliding_window", own.IsNull("sliding_window") ? 0 : 4096);
  return ReadUniform(config, attention);
}

}  // namespace canvass
