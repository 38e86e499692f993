// Gemma 3.
#include <cmath>

#include "worker/models/families/parts.h"

namespace canvass {

DecoderSpec Gemma3(const Config& own) {
  // The multimodal checkpoints state only what differs from these.
  const Config config = own.WithDefaults(R"({"vocab_size": 262208, "hidden_size": 2304,
      "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
      "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
      "sliding_window": 4096, "sliding_window_pattern": 6, "max_position_embeddings": 131072,
      "rope_theta": 1e6, "rope_local_base_freq": 1e4})");
  Require(!config.Flag("use_bidirectional_attention", false),
          "use_bidirectional_attention is not supported");
  Require(!config.Has("attn_logit_softcapping"), "attn_logit_softcapping is not supported");
  DecoderSpec spec = ReadGemma(config);
  spec.norm_offset = 1;

  AttentionSpec global = ReadHeads(config);
  global.qk_norm = true;
  global.score_scale = static_cast<float>(1 / std::sqrt(config.Number("query_pre_attn_scalar")));
  const auto rope = [&](const Config& section, const std::string& theta_key) {
    return std::make_shared<Rope>(
        ReadRope(section, global.head_dim,
                 {.theta = config.Number(theta_key), .original_positions = spec.max_positions}));
  };
  const Config ropes = config.Section("rope_parameters");
  global.rope = rope(
      config.Has("rope_scaling") ? config.Section("rope_scaling") : ropes.Section("full_attention"),
      "rope_theta");
  AttentionSpec sliding = global;
  sliding.window = config.Size("sliding_window");
  sliding.rope = rope(ropes.Section("sliding_attention"), "rope_local_base_freq");

  const std::vector<bool> full =
      ReadFullLayers(config, "sliding_attention", config.Size("sliding_window_pattern"));
  for (size_t i = 0; i < full.size(); ++i) spec.layers[i].mixer = full[i] ? global : sliding;
  return spec;
}

}  // namespace canvass
