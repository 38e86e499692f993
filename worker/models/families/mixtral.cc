// Mixtral: Mistral with experts.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Mixtral(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5,
      "max_position_embeddings": 131072, "rope_theta": 1e6, "num_local_experts": 8,
      "num_experts_per_tok": 2})");
  AttentionSpec attention = ReadAttention(config);
  attention.window = config.Size("sliding_window", 0);
  DecoderSpec spec = ReadUniform(config, attention);
  ReplaceMlpsWithExperts(config, spec);
  spec.names.spellings = {{{".mlp.", ".block_sparse_moe."},
                           {".gate_proj.", ".w1."},
                           {".down_proj.", ".w2."},
                           {".up_proj.", ".w3."}}};
  return spec;
}

}  // namespace canvass
