#include "worker/service/load.h"

#include <filesystem>

#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/status.h"
#include "common/hub/revision.h"
#include "common/hub/text_files.h"
#include "common/model/measured_models.h"
#include "common/text/tokenizer.h"
#include "worker/checkpoint/adapter.h"
#include "worker/parallel/ranks.h"
#include "worker/service/vocabulary.h"
#include "worker/service/watched_weights.h"

namespace canvass {
namespace {

constexpr int64_t kDraftCacheBytes = int64_t{1} << 30;

void DescribeModes(const Diffusion& diffusion, wire::ModelInfo& model) {
  if (!diffusion.denoises()) return;
  wire::DiffusionMode& mode = *model.mutable_diffusion();
  mode.set_attention(static_cast<wire::Attention>(diffusion.attention));
  mode.set_block(diffusion.block);
  mode.set_random_noise(diffusion.random_noise);
  mode.set_autoregressive(diffusion.autoregressive);
}

// `model` is the name that the precision is chosen for, and is empty if the weights are adapted.
KernelOptions KernelsFor(const WorkerSettings& settings, std::string_view model) {
  const std::string& folder = settings.weights_dir;
  KernelOptions options{.device = settings.device,
                        .dtype = settings.dtype,
                        .plain = settings.plain_kernels,
                        .threads = settings.threads,
                        .pass_tokens = settings.pass_tokens,
                        .weights_dir = folder.empty()     ? CacheFolder("weights")
                                       : folder == "none" ? ""
                                                          : folder};
  const MeasuredModel* measured = FindMeasuredModel(model);
  if (options.dtype == "auto" && measured != nullptr && measured->int8_by_default &&
      CanRunInt8(options))
    options.dtype = "int8";
  return options;
}

// Takes on what the adapter was tuned for.
void ApplyAdapterNotes(const AdapterNotes& notes, DiffusionOptions& diffusion,
                       wire::ModelInfo& model) {
  if (notes.diffusion_block > 0 && diffusion.attention == "auto") {
    diffusion.attention = "causal_prefix";
    if (diffusion.block == 0) diffusion.block = notes.diffusion_block;
    if (diffusion.mask == Diffusion::kNoMask) diffusion.mask = notes.mask;
  }
  if (notes.prompt_version == 0) return;
  model.mutable_tuned_with()->set_prompt_version(notes.prompt_version);
  model.mutable_tuned_with()->set_layout(notes.questions_first ? v1::LAYOUT_QUESTIONS_FIRST
                                                               : v1::LAYOUT_STATE_FIRST);
}

std::string AdapterName(const WorkerSettings& settings) {
  if (settings.adapter.empty() || !settings.adapter_name.empty()) return settings.adapter_name;
  // Links are not followed, so that a name such as "current" stays the same.
  const std::filesystem::path inside = std::filesystem::absolute(settings.adapter) / ".";
  std::string name = inside.lexically_normal().parent_path().filename();
  std::ranges::replace(name, '@', '-');
  return name;
}

// "+DIGEST" of what the flags change in the model, or nothing.
absl::StatusOr<std::string> RevisionSuffix(const std::string& adapter,
                                           const std::optional<std::string>& other_template) {
  if (adapter.empty() && !other_template) return "";
  std::string changes = other_template.value_or("");
  for (const char* file : {kAdapterConfigFile, kAdapterWeightsFile}) {
    CANVASS_ASSIGN_OR_RETURN(const std::string contents,
                             adapter.empty() ? "" : ReadFile(adapter + file));
    changes += contents;
  }
  return "+" + Sha256(changes).substr(0, 12);
}

absl::StatusOr<std::vector<std::string>> SpellingsOf(const ModelFiles& files) {
  CANVASS_ASSIGN_OR_RETURN(const std::string json, files.TokenizerJson());
  return Tokenizer::ParseSpellings(json);
}

}  // namespace

absl::StatusOr<LoadedModel> LoadServedModel(const WorkerSettings& settings,
                                            const ModelSource& source,
                                            wire::DescribeResponse& description,
                                            std::vector<Token>& end_tokens) {
  const ModelFiles& files = source.files();
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  CANVASS_RETURN_IF_ERROR(ReadArchitecture(config_path).status());
  const std::string other_template = TemplateFor(settings.chat_template, settings.adapter);
  CANVASS_ASSIGN_OR_RETURN(const TextFiles text, ReadTextFiles(files, other_template));
  wire::ModelInfo& model = *description.mutable_model();
  description.mutable_text_files()->set_tokenizer_json(text.tokenizer_json);
  description.mutable_text_files()->set_chat_template(text.chat_template.source);
  description.mutable_text_files()->set_template_variables(text.chat_template.special_tokens);
  description.mutable_text_files()->set_decision_format(source.decision_format());
  end_tokens = text.end_tokens;

  DiffusionOptions diffusion{.attention = settings.diffusion,
                             .block = settings.diffusion_block,
                             .mask = settings.mask_id,
                             .find_mask = [&] { return text.FindMask(/*spare=*/false); }};
  CANVASS_ASSIGN_OR_RETURN(const AdapterNotes notes, ReadAdapterNotes(settings.adapter));
  ApplyAdapterNotes(notes, diffusion, model);
  CANVASS_ASSIGN_OR_RETURN(
      const std::string suffix,
      RevisionSuffix(settings.adapter, other_template.empty()
                                           ? std::nullopt
                                           : std::optional(text.chat_template.source)));
  FileStamps stamps;
  const auto weight_paths = [&]() -> absl::StatusOr<std::vector<std::string>> {
    CANVASS_ASSIGN_OR_RETURN(std::vector<std::string> paths, source.WeightPaths());
    stamps.Add(paths);
    CANVASS_ASSIGN_OR_RETURN(const std::string revision, source.Revision());
    model.mutable_id()->set_revision(revision + suffix);
    if (notes.revision.empty() || NamesRevision(notes.revision, revision)) return paths;
    return Invalid("the adapter ", settings.adapter, ": it was made for the model ", notes.model,
                   " at revision ", notes.revision, ", not for ", source.name(), " at ", revision);
  };
  CANVASS_ASSIGN_OR_RETURN(
      LoadedModel loaded,
      LoadAsLeader(settings.tensor_parallel, config_path, weight_paths,
                   KernelsFor(settings, settings.adapter.empty() ? source.name() : ""),
                   settings.cache_bytes, diffusion, settings.adapter));
  CANVASS_RETURN_IF_ERROR(stamps.Check(/*replaced_too=*/true));
  loaded.model = std::make_unique<WatchedWeights>(std::move(loaded.model), std::move(stamps));
  model.mutable_id()->set_adapter(AdapterName(settings));
  model.mutable_id()->set_name(AdaptedName(source.name(), model.id().adapter()));
  model.set_model_type(loaded.model_type);
  model.mutable_id()->set_dtype(loaded.dtype);
  model.set_rotations(settings.rotations);
  DescribeModes(loaded.model->limits().diffusion, model);
  const Model::Limits limits = loaded.model->limits();
  model.mutable_id()->set_fingerprint(
      Sha256(absl::StrCat(description.SerializeAsString(), limits.diffusion.mask)));
  description.set_inexact(!loaded.identical_bits);
  model.set_max_tokens(limits.max_tokens());
  model.set_cache_tokens(limits.num_pages);
  model.set_resumable_depth_percent(100 * limits.resumable_layers / limits.num_layers);
  return loaded;
}

absl::StatusOr<LoadedModel> LoadDraftModel(const WorkerSettings& settings,
                                           const ModelFiles& target) {
  if (settings.draft_model.empty()) return LoadedModel();
  CANVASS_ASSIGN_OR_RETURN(const ModelFiles files,
                           ModelFiles::Open(settings.draft_model, HubOptions::FromEnvironment()));
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> own, SpellingsOf(files));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> targets, SpellingsOf(target));
  if (const auto [left, right] = std::ranges::mismatch(own, targets);
      left != own.end() && right != targets.end())
    return Invalid("its token ", left - own.begin(), " is not that of ", target.name(),
                   "; the two must have the same tokenizer");
  CANVASS_ASSIGN_OR_RETURN(LoadedModel loaded,
                           LoadModel(
                               config_path, [&] { return files.WeightPaths(); },
                               KernelsFor(settings, files.name()), kDraftCacheBytes));
  if (!loaded.model->limits().diffusion.autoregressive) return Invalid("it has no causal mode");
  return loaded;
}

}  // namespace canvass
