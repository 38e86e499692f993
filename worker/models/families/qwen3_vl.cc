// The text part of Qwen3-VL. For text alone, its multimodal RoPE is the ordinary one.
#include "worker/models/families/parts.h"
#include "worker/models/families/readers.h"

namespace canvass {

DecoderSpec Qwen3Vl(const Config& own) {
  return Qwen3(own.WithDefaults(R"({"max_position_embeddings": 128000, "rope_theta": 5e5})"));
}

DecoderSpec Qwen3VlMoe(const Config& own) {
  // It always renormalises, whatever `norm_topk_prob` says.
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 128000, "rope_theta": 5e5,
      "num_key_value_heads": 16, "intermediate_size": 5632, "moe_intermediate_size": 1408,
      "num_experts": 60, "num_experts_per_tok": 4})");
  AttentionSpec attention = ReadAttention(config);
  attention.qk_norm = true;
  DecoderSpec spec = ReadUniform(config, attention);
  AddQwenExperts(config, /*renormalize=*/true, /*shared=*/false, spec);
  return spec;
}

}  // namespace canvass
