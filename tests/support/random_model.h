// Tiny models with random weights.
#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/support/scratch_folder.h"

namespace canvass {

// One checkpoint with the tensors of every family; each family reads those that it needs.
class RandomModel {
 public:
  static constexpr int kVocabSize = 64;

  explicit RandomModel(const std::string& model_type) {
    constexpr int kHidden = 48;
    constexpr int kWidth = 104;
    constexpr int kDim = 24;
    config_path_ = folder_.Write(
        "config.json",
        absl::StrCat(R"({"model_type": ")", model_type, R"(", "vocab_size": )", kVocabSize,
                     R"(, "hidden_size": )", kHidden, R"(, "intermediate_size": )", kWidth,
                     R"(, "head_dim": )", kDim, R"(, "num_hidden_layers": 3,
                     "num_attention_heads": 6, "num_key_value_heads": 2})"));
    Add("model.embed_tokens.weight", {kVocabSize, kHidden}, 0, 1);
    Add("lm_head.weight", {kVocabSize, kHidden}, 0, 0.2F);
    Add("model.norm.weight", {kHidden}, 1, 0.2F);
    const std::map<std::string, std::vector<int>> matrices = {
        {"self_attn.q_proj", {6 * kDim, kHidden}}, {"self_attn.k_proj", {2 * kDim, kHidden}},
        {"self_attn.v_proj", {2 * kDim, kHidden}}, {"self_attn.o_proj", {kHidden, 6 * kDim}},
        {"mlp.gate_proj", {kWidth, kHidden}},      {"mlp.up_proj", {kWidth, kHidden}},
        {"mlp.down_proj", {kHidden, kWidth}}};
    const std::map<std::string, int> norms = {{"input_layernorm", kHidden},
                                              {"post_attention_layernorm", kHidden},
                                              {"self_attn.q_norm", kDim},
                                              {"self_attn.k_norm", kDim}};
    for (const std::string layer : {"model.layers.0.", "model.layers.1.", "model.layers.2."}) {
      for (const auto& [name, shape] : matrices) {
        Add(layer + name + ".weight", shape, 0, 0.14F);
        Add(layer + name + ".bias", {shape[0]}, 0, 0.2F);
      }
      for (const auto& [name, size] : norms) Add(layer + name + ".weight", {size}, 1, 0.2F);
    }
    std::string header = "{" + absl::StrJoin(entries_, ",") + "}";
    header.resize(header.size() / 4 * 4 + 5, ' ');  // Misaligns the numbers, as early writers did.
    const uint64_t size = header.size();
    weights_path_ = folder_.Write(
        "model.safetensors", std::string(reinterpret_cast<const char*>(&size), 8) + header + data_);
  }

  const std::string& config_path() const { return config_path_; }
  const std::string& weights_path() const { return weights_path_; }

 private:
  void Add(const std::string& name, const std::vector<int>& shape, float mean, float deviation) {
    const size_t begin = data_.size();
    std::normal_distribution<float> normal(mean, deviation);
    for (int i = shape[0] * (shape.size() == 2 ? shape[1] : 1); i > 0; --i) {
      const float value = normal(random_);
      data_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    }
    entries_.push_back(absl::StrCat("\"", name, R"(": {"dtype": "F32", "shape": [)",
                                    absl::StrJoin(shape, ","), R"(], "data_offsets": [)", begin,
                                    ",", data_.size(), "]}"));
  }

  ScratchFolder folder_;
  std::mt19937 random_{7};
  std::vector<std::string> entries_;
  std::string data_, config_path_, weights_path_;
};

}  // namespace canvass
