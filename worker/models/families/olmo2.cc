// OLMo 2: norms on the outputs of the blocks, and over all queries and all keys.
#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Olmo2(const Config& own) {
  const Config config =
      own.WithDefaults(R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-5})");
  AttentionSpec attention = ReadAttention(config);
  attention.wide_qk_norm = true;
  DecoderSpec spec = ReadUniform(config, attention);
  spec.wiring = BlockWiring{.norms = {.before_mixer = "",
                                      .after_mixer = "post_attention_layernorm",
                                      .before_mlp = "",
                                      .after_mlp = "post_feedforward_layernorm"}};
  return spec;
}

}  // namespace canvass
