// Gemma 4: E2B and E4B, dense, and with experts.
#include <map>

#include "absl/strings/numbers.h"
#include "worker/models/families/parts.h"

namespace canvass {
namespace {

// `per_layer_config` says by layer what the older `global_*` keys say for all global layers.
void OverrideHeads(const Config& config, int layer, bool global, AttentionSpec& attention) {
  if (global && !config.Has("per_layer_config")) {
    attention.head_dim = config.Size("global_head_dim", 512);
    if (attention.values_from_keys) {
      attention.kv_heads = config.Size("num_global_key_value_heads", attention.kv_heads);
    }
  }
  const Config layers = config.Section("per_layer_config");
  for (const std::string& key : layers.Keys()) {
    int index = 0;
    Require(absl::SimpleAtoi(key, &index), "per_layer_config must be keyed by layer numbers");
    if (index != layer) continue;
    const Config own = layers.Section(key);
    for (const std::string& name : own.Keys()) {
      Require(name == "head_dim" || name == "num_key_value_heads",
              "per_layer_config cannot set " + name);
    }
    attention.head_dim = own.Size("head_dim", attention.head_dim);
    attention.kv_heads = own.Size("num_key_value_heads", attention.kv_heads);
  }
  Require(attention.heads % attention.kv_heads == 0,
          "num_attention_heads must be a multiple of each layer's key and value heads");
}

AttentionSpec ReadGemma4Attention(const Config& config, int layer, bool global) {
  AttentionSpec attention = ReadHeads(config);
  attention.score_scale = 1;
  attention.qk_norm = attention.value_norm = true;
  attention.window = global ? 0 : config.Size("sliding_window");
  attention.values_from_keys = global && config.Flag("attention_k_eq_v", false);
  OverrideHeads(config, layer, global, attention);
  const Config rope =
      config.Section("rope_parameters").Section(global ? "full_attention" : "sliding_attention");
  attention.rope = std::make_shared<Rope>(ReadRope(
      rope, attention.head_dim, {.original_positions = config.Size("max_position_embeddings")}));
  return attention;
}

}  // namespace

DecoderSpec Gemma4(const Config& own) {
  const Config config = own.WithDefaults(R"({"num_key_value_heads": 4, "head_dim": 256,
      "sliding_window": 512, "hidden_size_per_layer_input": 256, "max_position_embeddings": 131072,
      "rope_parameters": {"full_attention":
          {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  Require(config.Text("use_bidirectional_attention", "") != "all",
          "use_bidirectional_attention \"all\" is not supported");
  DecoderSpec spec = ReadGemma(config);
  auto& wiring = std::get<BlockWiring>(spec.wiring);
  wiring.per_layer_width = config.Count("hidden_size_per_layer_input");
  wiring.experts_beside_mlp = wiring.layer_scalar = true;

  std::vector<bool> full = ReadFullLayers(config, "sliding_attention", 6);
  full.back() = true;
  const int num_layers = static_cast<int>(full.size());
  const int first_shared = num_layers - config.Count("num_kv_shared_layers", 0);
  std::map<bool, AttentionSpec*> latest;  // Of each type, among those with keys of their own.
  for (int i = 0; i < num_layers; ++i) {
    LayerSpec& layer = spec.layers[i];
    if (config.Flag("enable_moe_block", false)) {
      layer.experts =
          ReadExperts(config, "top_k_experts", /*renormalize=*/true,
                      {config.Size("moe_intermediate_size"), false, layer.mlp.activation});
    }
    auto& attention = layer.mixer.emplace<AttentionSpec>(ReadGemma4Attention(config, i, full[i]));
    AttentionSpec*& lender = latest[full[i]];
    const bool alike = lender != nullptr && lender->head_dim == attention.head_dim;
    if (alike) attention.rope = lender->rope;  // So that a pass computes its angles once.
    if (i < first_shared) {
      lender = &attention;
      continue;
    }
    Require(alike && lender->kv_heads == attention.kv_heads,
            "num_kv_shared_layers leaves layer " + std::to_string(i) + " no like layer to share");
    lender->sharing = AttentionSpec::Sharing::kLends;
    attention.sharing = AttentionSpec::Sharing::kBorrows;
    if (config.Flag("use_double_wide_mlp", false)) layer.mlp.width *= 2;
  }
  return spec;
}

DecoderSpec Gemma4Unified(const Config& own) {
  return Gemma4(own.WithDefaults(R"({"sliding_window": 1024, "max_position_embeddings": 262144,
      "hidden_size_per_layer_input": 0})"));
}

}  // namespace canvass
