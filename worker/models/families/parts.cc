#include "worker/models/families/parts.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"

namespace canvass {

void Require(bool condition, const std::string& complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

DecoderSpec ReadOutline(const Config& config) {
  constexpr int kMaxLayers = 4096;
  const int num_layers = config.Size("num_hidden_layers");
  Require(num_layers <= kMaxLayers, absl::StrCat("num_hidden_layers must be at most ", kMaxLayers));
  return {.vocab_size = config.Size("vocab_size"),
          .hidden_size = config.Size("hidden_size"),
          .max_positions = ReadMaxPositions(config),
          .norm_epsilon = static_cast<float>(config.Number("rms_norm_eps", 1e-6)),
          .tied_head = config.Flag("tie_word_embeddings", false),
          .layers = std::vector<LayerSpec>(num_layers)};
}

AttentionSpec ReadHeads(const Config& config) {
  AttentionSpec attention{.heads = config.Size("num_attention_heads")};
  attention.kv_heads = config.Size("num_key_value_heads", attention.heads);
  Require(attention.heads % attention.kv_heads == 0,
          "num_attention_heads must be a multiple of num_key_value_heads");
  attention.head_dim = config.Size("head_dim", config.Size("hidden_size") / attention.heads);
  attention.score_scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  attention.qkv_bias = attention.output_bias = config.Flag("attention_bias", false);
  return attention;
}

AttentionSpec ReadAttention(const Config& config, std::optional<double> default_rope_share) {
  Require(!config.Flag("use_sliding_window", false), "use_sliding_window is not supported");
  AttentionSpec attention = ReadHeads(config);
  attention.rope =
      std::make_shared<Rope>(ReadModelRope(config, attention.head_dim, default_rope_share));
  return attention;
}

Activation ReadActivation(const Config& config, const std::string& key) {
  const std::string name = config.Text(key, "silu");
  if (name == "gelu_pytorch_tanh") return Activation::kGeluTanh;
  if (name == "sigmoid") return Activation::kSigmoid;
  Require(name == "silu", absl::StrCat("unsupported ", key, " \"", name, "\""));
  return Activation::kSilu;
}

MlpSpec ReadMlp(const Config& config, const std::string& width_key) {
  return {.width = config.Size(width_key), .activation = ReadActivation(config, "hidden_act")};
}

DecoderSpec ReadUniform(const Config& config, const AttentionSpec& attention) {
  DecoderSpec spec = ReadOutline(config);
  std::ranges::fill(spec.layers, LayerSpec{.mixer = attention, .mlp = ReadMlp(config)});
  return spec;
}

std::vector<bool> ReadFullLayers(const Config& config, const std::string& other_type,
                                 int interval) {
  const int num_layers = config.Size("num_hidden_layers");
  const std::vector<std::string> types = config.Texts("layer_types");
  Require(!config.Has("layer_types") || std::ssize(types) == num_layers,
          absl::StrCat("layer_types has ", types.size(), " entries for ", num_layers, " layers"));
  std::vector<bool> full(num_layers);
  for (int i = 0; i < num_layers; ++i) {
    full[i] = types.empty() ? (i + 1) % interval == 0 : types[i] != other_type;
    if (types.empty() || !full[i] || types[i] == "full_attention") continue;
    const bool indexed = types[i] == "indexed_attention" || types[i] == "qwen_sparse_attention";
    Require(indexed && config.Has("indexer_n_heads"),
            "unsupported layer type \"" + types[i] + "\"");
  }
  return full;
}

ExpertsSpec ReadExperts(const Config& config, const std::string& chosen_key, bool renormalize,
                        const MlpSpec& each) {
  const ExpertsSpec experts{
      .count = config.Size(config.Has("num_local_experts") ? "num_local_experts" : "num_experts"),
      .chosen = config.Size(chosen_key),
      .renormalize = renormalize,
      .each = each};
  Require(experts.chosen <= experts.count, chosen_key + " must not exceed num_experts");
  return experts;
}

void ReplaceMlpsWithExperts(const Config& config, DecoderSpec& spec) {
  for (LayerSpec& layer : spec.layers) {
    layer.experts = ReadExperts(config, "num_experts_per_tok", /*renormalize=*/true,
                                std::exchange(layer.mlp, {}));
  }
}

void AddQwenExperts(const Config& config, bool renormalize, bool shared, DecoderSpec& spec) {
  const std::vector<int> dense = config.Counts("mlp_only_layers");
  const int step = config.Size("decoder_sparse_step", 1);
  for (int i = 0; i < std::ssize(spec.layers); ++i) {
    LayerSpec& layer = spec.layers[i];
    if (std::ranges::count(dense, i) > 0 || (i + 1) % step != 0) {
      layer.mlp = ReadMlp(config);
      continue;
    }
    layer.mlp = shared ? ReadMlp(config, "shared_expert_intermediate_size") : MlpSpec();
    layer.experts = ReadExperts(config, "num_experts_per_tok", renormalize,
                                ReadMlp(config, "moe_intermediate_size"));
  }
}

DecoderSpec ReadQwenHybrid(const Config& own) {
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 32768, "head_dim": 256,
      "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
      "linear_num_key_heads": 16, "linear_num_value_heads": 32, "full_attention_interval": 4})");
  DecoderSpec spec = ReadOutline(config);
  spec.norm_offset = 1;
  Require(ReadActivation(config, "hidden_act") == Activation::kSilu, "hidden_act must be \"silu\"");

  AttentionSpec attention = ReadAttention(config, /*default_rope_share=*/0.25);
  attention.qk_norm = attention.output_gate = true;
  const DeltaNetSpec delta_net{.shape = {.key_heads = config.Size("linear_num_key_heads"),
                                         .value_heads = config.Size("linear_num_value_heads"),
                                         .key_dim = config.Size("linear_key_head_dim"),
                                         .value_dim = config.Size("linear_value_head_dim")},
                               .conv_taps = config.Size("linear_conv_kernel_dim")};
  Require(delta_net.shape.value_heads % delta_net.shape.key_heads == 0,
          "linear_num_value_heads must be a multiple of linear_num_key_heads");

  const std::vector<bool> full =
      ReadFullLayers(config, "linear_attention", config.Size("full_attention_interval"));
  for (size_t i = 0; i < full.size(); ++i) {
    spec.layers[i] = full[i] ? LayerSpec{.mixer = attention} : LayerSpec{.mixer = delta_net};
  }
  return spec;
}

DecoderSpec ReadGemma(const Config& own) {
  const Config config = own.WithDefaults(R"({"max_position_embeddings": 131072,
      "tie_word_embeddings": true, "hidden_activation": "gelu_pytorch_tanh"})");
  DecoderSpec spec = ReadOutline(config);
  spec.wiring = BlockWiring{.norms = {"input_layernorm", "post_attention_layernorm",
                                      "pre_feedforward_layernorm", "post_feedforward_layernorm"}};
  spec.embedding_scale = std::sqrt(static_cast<float>(spec.hidden_size));
  spec.logit_cap = static_cast<float>(config.Number("final_logit_softcapping", 0));
  for (LayerSpec& layer : spec.layers) {
    layer.mlp = {.width = config.Size("intermediate_size"),
                 .activation = ReadActivation(config, "hidden_activation")};
  }
  return spec;
}

}  // namespace canvass
