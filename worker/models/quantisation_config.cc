#include "worker/models/quantisation_config.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace canvass {
namespace {

// The value of `key` in lower case. The first of `known` is the default.
std::string OneOf(const Config& config, const std::string& key,
                  const std::vector<std::string>& known) {
  std::string value = absl::AsciiStrToLower(config.Text(key, known[0]));
  if (std::ranges::count(known, value) > 0) return value;
  throw std::invalid_argument(
      absl::StrCat("quantised weights whose ", key, " is \"", value,
                   "\" are not read; supported: ", absl::StrJoin(known, ", ")));
}

void AddBlock(const std::vector<int>& sizes, Quantisation& quantisation) {
  if (sizes.size() == 2) quantisation.blocks.emplace(sizes[0], sizes[1]);
}

// A size of -1 means whole rows.
void AddGroup(const Config& config, Quantisation& quantisation) {
  if (config.HasPositive("group_size")) quantisation.blocks.emplace(1, config.Size("group_size"));
}

void ReadCompressedTensors(const Config& config, Quantisation& quantisation) {
  const std::vector<std::string> formats = {"float-quantized",      "int-quantized",
                                            "naive-quantized",      "pack-quantized",
                                            "nvfp4-pack-quantized", "mixed-precision"};
  OneOf(config, "format", formats);
  OneOf(config.Section("sparsity_config"), "format", {"dense"});
  if (!config.Section("transform_config").Keys().empty())
    throw std::invalid_argument("quantised weights with a transform_config are not read");
  const Config groups = config.Section("config_groups");
  for (const std::string& name : groups.Keys()) {
    const Config weights = groups.Section(name).Section("weights");
    OneOf(groups.Section(name), "format", formats);
    OneOf(weights, "type", {"int", "float"});
    AddGroup(weights, quantisation);
    AddBlock(weights.Counts("block_structure"), quantisation);
  }
}

}  // namespace

Quantisation ReadQuantisation(const Config& config) {
  using Method = Quantisation::Method;
  if (!config.Has("quantization_config") && !config.Has("quantization")) return {};
  const Config own = config.Section("quantization_config");
  if (!own.Has("quant_method"))
    throw std::invalid_argument(
        "quantised weights that name no quant_method, as MLX's, are not read");
  const std::string method = OneOf(
      own, "quant_method", {"fp8", "fbgemm_fp8", "compressed-tensors", "modelopt", "awq", "gptq"});
  Quantisation quantisation{Method::kScaled};
  AddGroup(own, quantisation);
  AddBlock(own.Counts("weight_block_size"), quantisation);
  if (method == "compressed-tensors") ReadCompressedTensors(own, quantisation);
  if (method == "modelopt") OneOf(own, "quant_algo", {"nvfp4", "fp8"});
  if (method == "awq") {
    OneOf(own, "version", {"gemm"});
    quantisation.method = Method::kAwq;
  }
  if (method == "gptq") {
    const std::string format = OneOf(
        own, own.Has("checkpoint_format") ? "checkpoint_format" : "format", {"gptq", "gptq_v2"});
    quantisation.method = format == "gptq" ? Method::kGptq : Method::kGptqV2;
  }
  return quantisation;
}

}  // namespace canvass
