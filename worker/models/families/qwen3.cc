// Qwen3, dense and with experts.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Qwen3(const Config& own) {
  const Config config = own.WithDefaults(
      R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128})");
  AttentionSpec attention = ReadAttention(config);
  attention.qk_norm = true;
  return ReadUniform(config, attention);
}

DecoderSpec Qwen3Moe(const Config& own) {
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 32768,
      "num_key_value_heads": 4, "intermediate_size": 6144, "moe_intermediate_size": 768,
      "num_experts": 128, "num_experts_per_tok": 8})");
  AttentionSpec attention = ReadAttention(config);
  attention.qk_norm = true;
  DecoderSpec spec = ReadUniform(config, attention);
  AddQwenExperts(config, config.Flag("norm_topk_prob", false), /*shared=*/false, spec);
  return spec;
}

}  // namespace canvass
