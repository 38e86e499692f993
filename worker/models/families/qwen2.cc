// Qwen2.5.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Qwen2(const Config& own) {
  const Config config =
      own.WithDefaults(R"({"max_position_embeddings": 32768, "num_key_value_heads": 32})");
  AttentionSpec attention = ReadAttention(config);
  attention.qkv_bias = true;
  attention.output_bias = false;
  return ReadUniform(config, attention);
}

}  // namespace canvass
