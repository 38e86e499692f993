#include "worker/service/load.h"

#include "common/digest.h"
#include "common/file.h"
#include "common/hub/revision.h"
#include "common/hub/text_files.h"
#include "common/measured/measured_models.h"
#include "common/status.h"
#include "common/tokenizer/tokenizer.h"
#include "worker/checkpoint/adapter.h"
#include "worker/parallel/ranks.h"
#include "worker/service/vocabulary.h"
#include "worker/service/watched_weights.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

constexpr int64_t kDraftCacheBytes = int64_t{1} << 30;

void DescribeModes(const Diffusion& diffusion, wire::DescribeResponse& description) {
  for (const Planner& planner : Planners(diffusion)) description.add_strategies(planner.name);
  if (!diffusion.denoises()) return;
  wire::DiffusionMode& mode = *description.mutable_diffusion();
  mode.set_attention(static_cast<int>(diffusion.attention));
  mode.set_block(diffusion.block);
  mode.set_mask(diffusion.mask);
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
                       wire::DescribeResponse& description) {
  if (notes.diffusion_block > 0 && diffusion.attention == "auto") {
    diffusion.attention = "causal_prefix";
    if (diffusion.block == 0) diffusion.block = notes.diffusion_block;
    if (diffusion.mask == Diffusion::kNoMask) diffusion.mask = notes.mask;
  }
  if (notes.prompt_version == 0) return;
  description.set_prompt_version(notes.prompt_version);
  description.set_questions_first(notes.questions_first);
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

absl::StatusOr<LoadedModel> LoadServedModel(const WorkerSettings& settings, const ModelFiles& files,
                                            wire::DescribeResponse& description,
                                            std::vector<Token>& end_tokens) {
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  CANVASS_RETURN_IF_ERROR(ReadArchitecture(config_path).status());
  const std::string other_template = TemplateFor(settings.chat_template, settings.adapter);
  CANVASS_ASSIGN_OR_RETURN(const TextFiles text, ReadTextFiles(files, other_template));
  description.set_tokenizer_json(text.tokenizer_json);
  description.set_chat_template(text.chat_template.source);
  description.set_special_tokens_json(text.chat_template.special_tokens);
  end_tokens = text.end_tokens;

  DiffusionOptions diffusion{.attention = settings.diffusion,
                             .block = settings.diffusion_block,
                             .mask = settings.mask_id,
                             .find_mask = [&] { return FindMaskToken(text.tokenizer_json); }};
  CANVASS_ASSIGN_OR_RETURN(const AdapterNotes notes, ReadAdapterNotes(settings.adapter));
  ApplyAdapterNotes(notes, diffusion, description);
  CANVASS_ASSIGN_OR_RETURN(
      const std::string suffix,
      RevisionSuffix(settings.adapter, other_template.empty()
                                           ? std::nullopt
                                           : std::optional(text.chat_template.source)));
  FileStamps stamps;
  const auto weight_paths = [&]() -> absl::StatusOr<std::vector<std::string>> {
    CANVASS_ASSIGN_OR_RETURN(std::vector<std::string> paths, files.WeightPaths());
    stamps.Add(paths);
    CANVASS_ASSIGN_OR_RETURN(const std::string revision, files.Revision());
    description.set_revision(revision + suffix);
    if (notes.revision.empty() || NamesRevision(notes.revision, revision)) return paths;
    return Invalid("the adapter ", settings.adapter, ": it was made for the model ", notes.model,
                   " at revision ", notes.revision, ", not for ", files.name(), " at ", revision);
  };
  CANVASS_ASSIGN_OR_RETURN(
      LoadedModel loaded,
      LoadAsLeader(settings.tensor_parallel, config_path, weight_paths,
                   KernelsFor(settings, settings.adapter.empty() ? files.name() : ""),
                   settings.cache_bytes, diffusion, settings.adapter));
  CANVASS_RETURN_IF_ERROR(stamps.Check(/*replaced_too=*/true));
  loaded.model = std::make_unique<WatchedWeights>(std::move(loaded.model), std::move(stamps));
  description.set_name(files.name());
  description.set_model_type(loaded.model_type);
  description.set_dtype(loaded.dtype);
  if (settings.rotations > 1) description.set_rotations(settings.rotations);
  DescribeModes(loaded.model->limits().diffusion, description);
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
