// Ministral 3: Llama with YaRN, and queries that grow with their position.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Ministral3(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 8, "head_dim": 128,
      "max_position_embeddings": 262144, "rms_norm_eps": 1e-5,
      "rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
          "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
          "llama_4_scaling_beta": 0.1}})");
  AttentionSpec attention = ReadAttention(config);
  attention.window = config.Size("sliding_window", 0);
  Rope rope = *attention.rope;
  const Config section = RopeSection(config);
  rope.growth = static_cast<float>(section.Amount("llama_4_scaling_beta", 0));
  rope.growth_period =
      section.Size("original_max_position_embeddings", config.Size("max_position_embeddings"));
  attention.rope = std::make_shared<Rope>(std::move(rope));
  return ReadUniform(config, attention);
}

}  // namespace canvass
