#include "worker/models/adapter.h"

#include <array>
#include <cmath>

#include "absl/strings/strip.h"
#include "common/json_fields.h"

namespace canvass {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";
// The names that a language model's layers go by, in files and in `transformers`.
constexpr std::array<std::string_view, 3> kBodies = {"model.language_model.",
                                                     "language_model.model.", "model."};

// The scale of every update.
absl::StatusOr<double> ReadAdapterConfig(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(path));
  if (Member(config, "peft_type") != "LORA")
    return Invalid(path, ": only LoRA adapters are supported");
  for (const char* key : {"use_dora", "fan_in_fan_out", "rank_pattern", "alpha_pattern",
                          "layer_replication", "alora_invocation_tokens"}) {
    const Json& value = Member(config, key);
    if (!value.empty() && value != false) return Invalid(path, ": ", key, " is not supported");
  }
  JsonFields fields;
  const double rank = fields.Count(config, "r", 1);
  const double alpha = fields.Number(config, "lora_alpha");
  CANVASS_RETURN_IF_ERROR(Within(path, fields.status()));
  return alpha / (Member(config, "use_rslora") == true ? std::sqrt(rank) : rank);
}

StoredTensor* FindAdapted(std::string_view projection, StoredTensors& tensors) {
  if (projection.find("layers.") == std::string_view::npos) return nullptr;
  std::vector<std::string> names = {std::string(projection)};
  if (std::ranges::any_of(kBodies,
                          [&](auto body) { return absl::ConsumePrefix(&projection, body); })) {
    for (const std::string_view body : kBodies) names.push_back(absl::StrCat(body, projection));
  }
  for (const std::string& name : names) {
    const auto found = tensors.find(name + ".weight");
    if (found != tensors.end() && found->second.shape.size() == 2) return &found->second;
  }
  return nullptr;
}

absl::Status AttachAdapter(const std::string& folder, StoredTensors& tensors) {
  CANVASS_ASSIGN_OR_RETURN(const double scale, ReadAdapterConfig(folder + kAdapterConfigFile));
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors factors,
                           MapSafetensors({{folder + kAdapterWeightsFile}}));
  if (factors.empty()) return Invalid("it has no tensors");
  for (const auto& [name, factor] : factors) {
    std::string_view stem = name;
    const bool lora = absl::ConsumeSuffix(&stem, ".lora_A.weight") ||
                      absl::ConsumeSuffix(&stem, ".lora_B.weight");
    const auto a = factors.find(absl::StrCat(stem, ".lora_A.weight"));
    const auto b = factors.find(absl::StrCat(stem, ".lora_B.weight"));
    if (!lora || a == factors.end() || b == factors.end())
      return Invalid("tensor ", name, " is not one of a pair of LoRA factors");
    StoredTensor* adapted = FindAdapted(absl::StripPrefix(stem, kPeftPrefix), tensors);
    if (adapted == nullptr)
      return Invalid("tensor ", name, " is for no projection in this model's layers");
    adapted->update = std::make_shared<LowRankUpdate>(a->second, b->second, scale);
  }
  return absl::OkStatus();
}

}  // namespace

std::string FormatAdapterNotes(const AdapterNotes& notes) {
  const Json json = {{"format", "canvass-adapter"},
                     {"format_version", AdapterNotes::kFormatVersion},
                     {"model", notes.model},
                     {"revision", notes.revision},
                     {"prompt_version", notes.prompt_version},
                     {"layout", notes.questions_first ? "questions_first" : "state_first"},
                     {"diffusion_block", notes.diffusion_block},
                     {"mask_id", notes.mask}};
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<AdapterNotes> ReadAdapterNotes(const std::string& folder) {
  const std::string path = folder + kAdapterNotesFile;
  const absl::StatusOr<Json> json = ReadJsonObject(path);
  if (absl::IsNotFound(json.status())) return AdapterNotes();
  CANVASS_RETURN_IF_ERROR(json.status());
  JsonFields fields;
  if (const int version = fields.Count(*json, "format_version", 1);
      version > AdapterNotes::kFormatVersion) {
    return Invalid(path, ": it has format version ", version, ", and this release reads up to ",
                   AdapterNotes::kFormatVersion);
  }
  AdapterNotes notes{fields.Text(*json, "model"),
                     fields.Text(*json, "revision"),
                     fields.Count(*json, "prompt_version"),
                     fields.Text(*json, "layout") == "questions_first",
                     fields.Count(*json, "diffusion_block"),
                     fields.Count(*json, "mask_id", -1)};
  CANVASS_RETURN_IF_ERROR(Within(path, fields.status()));
  return notes;
}

std::string AdapterTensorName(std::string_view projection, char factor) {
  const bool renamed = absl::ConsumePrefix(&projection, kBodies[1]);
  return absl::StrCat(kPeftPrefix, renamed ? kBodies[0] : "", projection, ".lora_",
                      std::string(1, factor), ".weight");
}

absl::StatusOr<StoredTensors> MapWeights(std::span<const std::string> paths,
                                         const std::string& adapter) {
  CANVASS_ASSIGN_OR_RETURN(StoredTensors tensors, MapSafetensors(paths));
  if (!adapter.empty())
    CANVASS_RETURN_IF_ERROR(Within("the adapter " + adapter, AttachAdapter(adapter, tensors)));
  return tensors;
}

}  // namespace canvass
