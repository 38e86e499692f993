#include "worker/service/load.h"

#include "common/digest.h"
#include "common/file.h"
#include "common/status.h"
#include "common/tokenizer/tokenizer.h"
#include "worker/models/adapter.h"
#include "worker/parallel/ranks.h"
#include "worker/service/vocabulary.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

constexpr int64_t kDraftCacheBytes = int64_t{1} << 30;

absl::Status AddTokenizer(const ModelFiles& files, wire::DescribeResponse& description) {
  CANVASS_ASSIGN_OR_RETURN(*description.mutable_tokenizer_json(), files.TokenizerJson());
  CANVASS_ASSIGN_OR_RETURN(*description.mutable_chat_template(), files.ChatTemplate());
  return absl::OkStatus();
}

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

KernelOptions KernelsFor(const WorkerSettings& settings) {
  const std::string& folder = settings.weights_dir;
  return {.device = settings.device,
          .dtype = settings.dtype,
          .plain = settings.plain_kernels,
          .threads = settings.threads,
          .pass_tokens = settings.pass_tokens,
          .weights_dir = folder.empty()     ? CacheFolder("weights")
                         : folder == "none" ? ""
                                            : folder};
}

// Takes on what the adapter was tuned for, and adds it to the revision.
absl::Status DescribeAdapter(const std::string& folder, const ModelFiles& files,
                             DiffusionOptions& diffusion, wire::DescribeResponse& description) {
  CANVASS_ASSIGN_OR_RETURN(const AdapterNotes notes, ReadAdapterNotes(folder));
  CANVASS_ASSIGN_OR_RETURN(const std::string revision, files.Revision());
  if (!notes.revision.empty() && notes.revision != revision) {
    return Invalid("it was made for the model ", notes.model, " at revision ", notes.revision,
                   ", not for ", files.name(), " at ", revision);
  }
  if (notes.diffusion_block > 0 && diffusion.attention == "auto") {
    diffusion.attention = "causal_prefix";
    if (diffusion.block == 0) diffusion.block = notes.diffusion_block;
    if (diffusion.mask == Diffusion::kNoMask) diffusion.mask = notes.mask;
  }
  description.set_questions_first(notes.questions_first);
  CANVASS_ASSIGN_OR_RETURN(const std::string config, ReadFile(folder + kAdapterConfigFile));
  CANVASS_ASSIGN_OR_RETURN(const std::string weights, ReadFile(folder + kAdapterWeightsFile));
  description.set_revision("+" + Sha256(config + weights).substr(0, 12));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SpellingsOf(const ModelFiles& files) {
  CANVASS_ASSIGN_OR_RETURN(const std::string json, files.TokenizerJson());
  return Tokenizer::ParseSpellings(json);
}

}  // namespace

absl::StatusOr<LoadedModel> LoadServedModel(const WorkerSettings& settings, const ModelFiles& files,
                                            wire::DescribeResponse& description) {
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  const auto weight_paths = [&]() -> absl::StatusOr<std::vector<std::string>> {
    CANVASS_RETURN_IF_ERROR(AddTokenizer(files, description));  // The small files come first.
    return files.WeightPaths();
  };
  DiffusionOptions diffusion{.attention = settings.diffusion,
                             .block = settings.diffusion_block,
                             .mask = settings.mask_id,
                             .model_name = files.name().substr(0, files.name().find('@')),
                             .find_mask = [&] { return FindMaskToken(files); }};
  if (!settings.adapter.empty()) {
    CANVASS_RETURN_IF_ERROR(
        Within("the adapter " + settings.adapter,
               DescribeAdapter(settings.adapter, files, diffusion, description)));
  }
  CANVASS_ASSIGN_OR_RETURN(
      LoadedModel loaded,
      LoadAsLeader(settings.tensor_parallel, config_path, weight_paths, KernelsFor(settings),
                   settings.cache_bytes, diffusion, settings.adapter));
  CANVASS_ASSIGN_OR_RETURN(const std::string revision, files.Revision());
  description.set_revision(revision + description.revision());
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
  CANVASS_ASSIGN_OR_RETURN(LoadedModel loaded, LoadModel(
                                                   config_path, [&] { return files.WeightPaths(); },
                                                   KernelsFor(settings), kDraftCacheBytes));
  if (!loaded.model->limits().diffusion.autoregressive) return Invalid("it has no causal mode");
  return loaded;
}

}  // namespace canvass
