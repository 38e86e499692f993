#include "worker/checkpoint/adapter.h"

#include <unistd.h>

#include <array>
#include <cmath>
#include <ranges>

#include "absl/strings/strip.h"
#include "common/base/json_fields.h"
#include "common/hub/revision.h"
#include "common/model/measured_models.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/checkpoint/quantised_matrix.h"
#include "worker/checkpoint/torch_file.h"

namespace canvass {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";

// The settings that are read below, or that do not change how a trained adapter is applied. Any
// other must be unset. One that adds tensors, such as `modules_to_save`, is refused by their names.
constexpr auto kUnderstood = std::to_array<std::string_view>({"auto_mapping",
                                                              "base_model_name_or_path",
                                                              "bias",
                                                              "eva_config",
                                                              "exclude_modules",
                                                              "inference_mode",
                                                              "init_lora_weights",
                                                              "layers_pattern",
                                                              "layers_to_transform",
                                                              "lora_alpha",
                                                              "lora_dropout",
                                                              "megatron_core",
                                                              "modules_to_save",
                                                              "peft_type",
                                                              "peft_version",
                                                              "qalora_group_size",
                                                              "r",
                                                              "revision",
                                                              "target_modules",
                                                              "task_type",
                                                              "use_rslora"});
// Other ways to start, such as PiSSA and OLoRA, change the base model's weights too.
constexpr auto kPlainStarts = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal"});
// The parts of a multimodal model that text never passes through.
constexpr auto kTowers =
    std::to_array<std::string_view>({"audio_tower", "embed_audio", "embed_vision",
                                     "multi_modal_projector", "vision_tower", "visual"});

// The scale of every update.
absl::StatusOr<double> ReadAdapterConfig(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(path));
  if (Member(config, "peft_type") != "LORA")
    return Invalid(path, ": only LoRA adapters are supported");
  for (const auto& [key, value] : config.items()) {
    if (!value.empty() && value != false && std::ranges::count(kUnderstood, key) == 0)
      return Invalid(path, ": ", key, " is not supported");
  }
  if (const Json& start = Member(config, "init_lora_weights");
      start.is_string() && std::ranges::count(kPlainStarts, start.get<std::string>()) == 0) {
    return Invalid(path, ": init_lora_weights ", start.dump(),
                   " changes the base model too; have PEFT convert it to a plain LoRA adapter");
  }
  JsonFields fields;
  const double rank = fields.Count(config, "r", 1);
  const double alpha = fields.Number(config, "lora_alpha");
  CANVASS_RETURN_IF_ERROR(Within(path, fields.status()));
  return alpha / (Member(config, "use_rslora") == true ? std::sqrt(rank) : rank);
}

bool IsInTower(std::string_view name) {
  name = WithoutWrappers(absl::StripPrefix(name, kPeftPrefix));
  return std::ranges::count(kTowers, name.substr(0, name.find('.'))) > 0;
}

// Files and `transformers` may wrap the same layers under different prefixes.
StoredTensor* FindAdapted(std::string_view projection, const std::string& body,
                          StoredTensors& tensors) {
  if (projection.find("layers.") == std::string_view::npos) return nullptr;
  for (const std::string& name :
       {std::string(projection), absl::StrCat(body, WithoutWrappers(projection))}) {
    const auto found = tensors.find(name + ".weight");
    if (found != tensors.end() && found->second.shape.size() == 2) return &found->second;
  }
  return nullptr;
}

absl::Status AttachAdapter(const std::string& folder, StoredTensors& tensors) {
  CANVASS_ASSIGN_OR_RETURN(const double scale, ReadAdapterConfig(folder + kAdapterConfigFile));
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors factors,
                           MapSafetensors({{folder + kAdapterWeightsFile}}));
  if (std::ranges::all_of(std::views::keys(factors), IsInTower))
    return Invalid("it has no tensors for the language model");
  const std::string body = Checkpoint(tensors).body();
  for (const auto& [name, factor] : factors) {
    if (IsInTower(name)) continue;
    std::string_view stem = name;
    const bool lora = absl::ConsumeSuffix(&stem, ".lora_A.weight") ||
                      absl::ConsumeSuffix(&stem, ".lora_B.weight");
    const auto a = factors.find(absl::StrCat(stem, ".lora_A.weight"));
    const auto b = factors.find(absl::StrCat(stem, ".lora_B.weight"));
    if (!lora || a == factors.end() || b == factors.end())
      return Invalid("tensor ", name, " is not one of a pair of LoRA factors");
    StoredTensor* adapted = FindAdapted(absl::StripPrefix(stem, kPeftPrefix), body, tensors);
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
  if (folder.empty()) return AdapterNotes();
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

absl::StatusOr<std::string> ModelFor(const std::string& flag, const std::string& folder) {
  if (!flag.empty()) return flag;
  if (folder.empty()) return std::string(kDefaultModel);
  CANVASS_ASSIGN_OR_RETURN(const AdapterNotes notes, ReadAdapterNotes(folder));
  if (IsCommit(notes.revision)) return notes.model + "@" + notes.revision;
  CANVASS_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(folder + kAdapterConfigFile));
  const Json& base = Member(config, "base_model_name_or_path");
  const Json& revision = Member(config, "revision");
  if (!notes.revision.empty() || !base.is_string())
    return Invalid("the adapter ", folder, " names no model on the hub; give --model");
  return base.get<std::string>() + (revision.is_string() ? "@" + revision.get<std::string>() : "");
}

std::string TemplateFor(const std::string& flag, const std::string& adapter) {
  const std::string own = adapter + kAdapterTemplateFile;
  return flag.empty() && !adapter.empty() && access(own.c_str(), F_OK) == 0 ? own : flag;
}

std::string AdapterTensorName(std::string_view projection, char factor) {
  // `transformers` holds a multimodal model's layers under one prefix, whichever the files have.
  const bool wrapped = projection.find("language_model.") != std::string_view::npos;
  return absl::StrCat(kPeftPrefix, wrapped ? "model.language_model." : "",
                      wrapped ? WithoutWrappers(projection) : projection, ".lora_",
                      std::string(1, factor), ".weight");
}

absl::StatusOr<StoredTensors> MapWeights(std::span<const std::string> paths,
                                         const Quantisation& quantisation,
                                         const std::string& adapter) {
  StoredTensors tensors;
  std::string folder = adapter;
  for (std::string_view path : paths) {
    if (path.ends_with(kPointerHeadFile)) {
      CANVASS_ASSIGN_OR_RETURN(TorchFile head, ReadTorchFile(std::string(path)));
      tensors.merge(head.tensors);
    } else if (absl::ConsumeSuffix(&path, kAdapterWeightsFile)) {
      if (!adapter.empty()) return Invalid("this checkpoint is an adapter, and takes no other");
      folder = path;
    } else {
      CANVASS_ASSIGN_OR_RETURN(StoredTensors own, MapSafetensors({{std::string(path)}}));
      for (auto& [name, tensor] : own) tensors[name] = std::move(tensor);
    }
  }
  CANVASS_RETURN_IF_ERROR(JoinQuantised(quantisation, tensors));
  if (!folder.empty())
    CANVASS_RETURN_IF_ERROR(Within("the adapter " + folder, AttachAdapter(folder, tensors)));
  return tensors;
}

}  // namespace canvass
