// Tiny models with random weights.
#pragma once

#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/support/scratch_folder.h"
#include "worker/kernels/kernels.h"
#include "worker/models/decoder.h"
#include "worker/models/families.h"

namespace canvass {

inline bool HasOnlyDiffusion(const std::string& model_type) {
  return model_type.starts_with("sdar") || model_type.starts_with("a2d") ||
         model_type.starts_with("diffusion");
}

inline std::vector<std::string> CausalFamilies() {
  std::vector<std::string> types = FamilyTypes();
  std::erase_if(types, HasOnlyDiffusion);
  return types;
}

// A checkpoint of any family. It learns which tensors to write from the loader's refusals.
class RandomModel {
 public:
  static constexpr int kVocabSize = 64;

  // `settings` are members of config.json to add or replace, each after a comma.
  explicit RandomModel(const std::string& model_type, const std::string& settings = "") {
    config_path_ = folder_.Write("config.json", ConfigOf(model_type, settings));
    const DecoderSpec spec = ReadArchitecture(config_path_).value().spec;
    for (const auto& [name, tensor] : TensorsFor(spec)) {
      const size_t begin = data_.size();
      if (tensor.dtype == "I64") {
        data_.append(reinterpret_cast<const char*>(tensor.data.get()), tensor.num_bytes);
      } else {
        AppendRandom(name, tensor.num_bytes / sizeof(float), spec.norm_offset);
      }
      entries_.push_back(absl::StrCat("\"", name, R"(": {"dtype": ")", tensor.dtype,
                                      R"(", "shape": [)", absl::StrJoin(tensor.shape, ","),
                                      R"(], "data_offsets": [)", begin, ",", data_.size(), "]}"));
    }
    std::string header = "{" + absl::StrJoin(entries_, ",") + "}";
    header.resize(header.size() / 4 * 4 + 5, ' ');  // Misaligns the numbers, as early writers did.
    const uint64_t size = header.size();
    weights_path_ = folder_.Write(
        "model.safetensors", std::string(reinterpret_cast<const char*>(&size), 8) + header + data_);
  }

  std::unique_ptr<Model> Load(std::shared_ptr<Kernels> kernels, int64_t cache_bytes,
                              int pass_tokens = 1024) const {
    return LoadDecoder(ReadArchitecture(config_path_).value().spec,
                       MapSafetensors(std::vector{weights_path_}).value(), std::move(kernels),
                       cache_bytes, pass_tokens)
        .value();
  }

  const std::string& config_path() const { return config_path_; }
  const std::string& weights_path() const { return weights_path_; }

 private:
  // Each family reads the keys that it knows.
  static std::string ConfigOf(const std::string& model_type, const std::string& settings) {
    const std::string own = !model_type.starts_with("gemma4") ? "" : R"(,
        "num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types":
        ["sliding_attention", "full_attention", "sliding_attention", "full_attention"])";
    return absl::StrCat(R"({"model_type": ")", model_type, R"(", "vocab_size": )", kVocabSize, R"(,
        "hidden_size": 48, "intermediate_size": 104, "num_hidden_layers": 3, "head_dim": 24,
        "num_attention_heads": 6, "num_key_value_heads": 2, "global_head_dim": 32,
        "sliding_window": 19, "sliding_window_pattern": 2, "query_pre_attn_scalar": 24,
        "hidden_size_per_layer_input": 8, "enable_moe_block": true, "top_k_experts": 2,
        "num_experts": 3, "num_local_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16,
        "shared_expert_intermediate_size": 16, "full_attention_interval": 2,
        "linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 12,
        "linear_value_head_dim": 20, "hc_count": 2, "hc_lowrank": 8, "indexer_n_heads": 3,
        "indexer_kv_heads": 1, "indexer_head_dim": 24, "indexer_budget": 24,
        "indexer_compress_ratio": 4, "ple_layer_ids": [1], "heads_per_ngram": 1,
        "residual_multiplier": 0.6, "attention_multiplier": 0.2, "no_rope_layer_interval": 2,
        "eos_token_id": 7, "mask_token_id": 63, "block_size": 8)",
                        own, settings, "}");
  }

  static StoredTensor Blank(std::vector<int64_t> shape) {
    alignas(float) static std::byte zeros[1 << 18];
    size_t bytes = sizeof(float);
    for (const int64_t size : shape) bytes *= size;
    if (bytes > sizeof(zeros)) throw std::length_error("a tensor is too large for a tiny model");
    return {"F32", std::move(shape), {std::shared_ptr<void>(), zeros}, bytes};
  }

  static StoredTensor Integers(std::vector<int64_t> values) {
    const auto owner = std::make_shared<std::vector<int64_t>>(std::move(values));
    return {"I64",
            {std::ssize(*owner)},
            {owner, reinterpret_cast<const std::byte*>(owner->data())},
            owner->size() * sizeof(int64_t)};
  }

  static StoredTensors TensorsFor(const DecoderSpec& spec) {
    // What the configuration does not determine.
    const std::string ngrams = "model.layers.0.ple.ple_embedding.";
    StoredTensors tensors = {{ngrams + "layer_multipliers", Integers({1001, 3003, 5005})},
                             {ngrams + "ngram_heads_vocab_sizes", Integers({31, 37})},
                             {ngrams + "ngram_heads_offsets", Integers({0, 31})},
                             {ngrams + "ngram_embedding.weight", Blank({68, 24})}};
    const auto kernels = std::make_shared<Kernels>(c10::kCPU, c10::kFloat);
    while (true) {
      const absl::Status status = LoadDecoder(spec, tensors, kernels, 1 << 26).status();
      if (status.ok()) return tensors;
      // "tensor NAME is missing", and next time "tensor NAME has shape [], but ... [SIZE, ...]".
      const std::string message(status.message());
      const std::vector<std::string> words =
          absl::StrSplit(message, absl::ByAnyChar(" [],"), absl::SkipEmpty());
      if (words.at(0) != "tensor") throw std::runtime_error(message);
      std::vector<int64_t> shape;
      for (size_t i = words.size() - 1; absl::ascii_isdigit(words[i][0]); --i) {
        shape.insert(shape.begin(), std::stoi(words[i]));
      }
      if (shape.empty() && tensors.contains(words[1])) throw std::runtime_error(message);
      tensors[words[1]] = Blank(shape);
    }
  }

  void AppendRandom(const std::string& name, size_t count, float norm_offset) {
    const auto has = [&](const char* part) { return absl::StrContains(name, part); };
    float mean = has("scal") || has("linear_attn.norm") ? 1 : has("norm") ? 1 - norm_offset : 0;
    if (has("A_log")) mean = -4;  // The recurrence forgets slowly, so that a wrong start shows.
    std::normal_distribution<float> normal(mean, has("conv1d") ? 0.5F : 0.16F);
    for (; count > 0; --count) {
      const float value = normal(random_);
      data_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    }
  }

  ScratchFolder folder_;
  std::mt19937 random_{7};
  std::vector<std::string> entries_;
  std::string data_, config_path_, weights_path_;
};

}  // namespace canvass
