// Phi-3 and Phi-4: Llama with fused projections, and RoPE on part of each head.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Phi3(const Config& own) {
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 4096,
      "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})");
  Require(RopeType(RopeSection(config)) != "yarn", "Phi's RoPE type must be default or longrope");
  AttentionSpec attention = ReadAttention(config, /*default_rope_share=*/1);
  attention.window = config.Size("sliding_window", 0);
  DecoderSpec spec = ReadUniform(config, attention);
  const int64_t queries = int64_t{attention.heads} * attention.head_dim;
  const int64_t keys = int64_t{attention.kv_heads} * attention.head_dim;
  const int64_t width = spec.layers[0].mlp.width;
  spec.names.fusions = {
      {".qkv_proj.", {{".q_proj.", queries}, {".k_proj.", keys}, {".v_proj.", keys}}},
      {".gate_up_proj.", {{".gate_proj.", width}, {".up_proj.", width}}}};
  return spec;
}

}  // namespace canvass
