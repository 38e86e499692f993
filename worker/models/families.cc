#include "worker/models/families.h"

#include <map>
#include <stdexcept>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "worker/models/config.h"
#include "worker/models/rope.h"

namespace canvass {
namespace {

// Where the families' `transformers` classes differ in their defaults.
struct Defaults {
  int max_positions;
  std::optional<int> kv_heads;  // Otherwise the number of query heads.
  std::optional<int> head_dim;  // Otherwise hidden_size / heads.
};

DecoderSpec ReadDecoder(const Config& config, const Defaults& defaults) {
  if (const std::string activation = config.Text("hidden_act", "silu"); activation != "silu") {
    throw std::invalid_argument("unsupported hidden_act \"" + activation + "\"");
  }
  if (config.Flag("use_sliding_window", false)) {
    throw std::invalid_argument("use_sliding_window is not supported");
  }
  DecoderSpec spec{.vocab_size = config.Size("vocab_size"),
                   .hidden_size = config.Size("hidden_size"),
                   .num_layers = config.Size("num_hidden_layers"),
                   .max_positions = config.Size("max_position_embeddings", defaults.max_positions),
                   .norm_epsilon = static_cast<float>(config.Number("rms_norm_eps", 1e-6)),
                   .tied_head = config.Flag("tie_word_embeddings", false),
                   .mlp = {.width = config.Size("intermediate_size")}};
  AttentionSpec& attention = spec.attention;
  attention.heads = config.Size("num_attention_heads");
  attention.kv_heads =
      config.Size("num_key_value_heads", defaults.kv_heads.value_or(attention.heads));
  if (attention.heads % attention.kv_heads != 0) {
    throw std::invalid_argument("num_attention_heads must be a multiple of num_key_value_heads");
  }
  attention.head_dim =
      config.Size("head_dim", defaults.head_dim.value_or(spec.hidden_size / attention.heads));
  attention.rope_frequencies = RopeFrequencies(config, attention.head_dim);
  return spec;
}

DecoderSpec Llama(const Config& config) {
  DecoderSpec spec = ReadDecoder(config, {.max_positions = 2048});
  spec.attention.qkv_bias = spec.attention.output_bias = config.Flag("attention_bias", false);
  spec.mlp.bias = config.Flag("mlp_bias", false);
  return spec;
}

DecoderSpec Qwen2(const Config& config) {
  DecoderSpec spec = ReadDecoder(config, {.max_positions = 32768, .kv_heads = 32});
  spec.attention.qkv_bias = true;
  return spec;
}

DecoderSpec Qwen3(const Config& config) {
  DecoderSpec spec = ReadDecoder(config, {.max_positions = 32768, .kv_heads = 32, .head_dim = 128});
  spec.attention.qkv_bias = spec.attention.output_bias = config.Flag("attention_bias", false);
  spec.attention.qk_norm = true;
  return spec;
}

}  // namespace

absl::StatusOr<Architecture> ReadArchitecture(const std::string& config_path) try {
  static const std::map<std::string, DecoderSpec (*)(const Config&)> kFamilies = {
      {"llama", Llama},
      {"qwen2", Qwen2},
      {"qwen3", Qwen3},
  };
  CANVASS_ASSIGN_OR_RETURN(const Config config, Config::Read(config_path));
  const std::string type = config.Text("model_type");
  const auto family = kFamilies.find(type);
  if (family == kFamilies.end()) {
    const auto name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    return Invalid(config_path, ": unknown model type \"", type,
                   "\"; supported: ", absl::StrJoin(kFamilies, ", ", name));
  }
  if (config.Has("quantization_config")) {
    return Invalid(config_path, ": quantised checkpoints (",
                   config.Section("quantization_config").Text("quant_method", "unnamed method"),
                   ") are not supported; use the model's bf16, f16 or f32 weights");
  }
  return Architecture{type, family->second(config)};
} catch (const std::invalid_argument& error) {
  return Invalid(config_path, ": ", error.what());
}

}  // namespace canvass
