#include "learn/tune/tune.h"

#include <deque>
#include <filesystem>
#include <set>

#include "common/base/digest.h"
#include "common/base/gpus.h"
#include "common/base/program.h"
#include "common/base/resources.h"
#include "common/base/shuffle.h"
#include "common/base/status.h"
#include "common/hub/revision.h"
#include "common/hub/text_files.h"
#include "learn/tune/trainer.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompters.h"
#include "worker/checkpoint/model_source.h"
#include "worker/models/diffusion.h"

namespace canvass {
namespace {

constexpr size_t kMinTrainingCases = 2;

absl::StatusOr<TuneExample> WriteExample(const Prompter& prompter, const LabelledCase& labelled,
                                         const TuneJob& job, int max_tokens) {
  std::vector<Question> questions = labelled.questions;
  for (Question& question : questions)
    question.layout = job.notes.questions_first ? Layout::kQuestionsFirst : Layout::kStateFirst;
  CANVASS_ASSIGN_OR_RETURN(const std::string state,
                           ReadState(labelled.request.state(), prompter.format().state_style));
  TuneExample example{.labels = labelled.labels};
  CANVASS_ASSIGN_OR_RETURN(
      example.prompt,
      prompter.Write(state, questions, {max_tokens, RequestLimits().max_request_tokens}));
  for (size_t i = 0; job.options.denoising() && i < questions.size(); ++i) {
    CANVASS_ASSIGN_OR_RETURN(
        example.exchanges.emplace_back(),
        prompter.WriteExchange(state, questions[i], static_cast<int>(labelled.labels[i])));
  }
  return example;
}

std::string DigestOf(const TuneOptions& o, const AdapterNotes& notes,
                     std::span<const LabelledCase> cases) {
  Digest digest(Digest::Kind::kSha256);
  digest.Add(Json{notes.revision, notes.prompt_version, notes.diffusion_block, notes.mask,
                  o.adapter, o.dtype, o.loss, o.rank, o.alpha, o.learning_rate, o.epochs,
                  o.batch_cases, o.validation_share, o.cases.seed}
                 .dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
  for (const LabelledCase& labelled : cases)
    digest.Add(labelled.request.SerializeAsString() + Json(labelled.labels).dump());
  return digest.Finish();
}

absl::StatusOr<std::vector<LabelledCase>> ReadTrainingCases(const TuneOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(std::vector<LabelledCase> cases,
                           ReadCases(options.cases, {.max_options = 1 << 30}));
  cases = SampleCases(std::move(cases), options.cases);
  if (cases.size() < kMinTrainingCases)
    return Invalid("there are too few cases to tune on: ", cases.size());
  std::map<std::string, std::set<std::string>> labels;
  for (const LabelledCase& labelled : cases) {
    for (size_t i = 0; i < labelled.labels.size(); ++i)
      labels[labelled.questions[i].id].insert(labelled.questions[i].NameOf(labelled.labels[i]));
  }
  if (std::ranges::all_of(labels, [](const auto& question) { return question.second.size() == 1; }))
    return Invalid("each question's labels are of a single class, so there is nothing to learn");
  Shuffle(cases, options.cases.seed + 1);
  return cases;
}

absl::StatusOr<std::unique_ptr<LoraModel>> LoadForTuning(const TuneOptions& options,
                                                         const ModelFiles& files,
                                                         const DecoderSpec& spec) {
  CANVASS_ASSIGN_OR_RETURN(const int gpu, ChooseGpu(options.device, 1));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, files.WeightPaths());
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors tensors, MapWeights(paths, spec.quantisation, ""));
  CANVASS_ASSIGN_OR_RETURN(
      std::unique_ptr<LoraModel> model,
      LoraModel::Load(
          spec, tensors,
          {gpu, options.dtype == "bf16", options.threads > 0 ? options.threads : DefaultThreads(1),
           options.rank, options.alpha, static_cast<uint64_t>(options.cases.seed)}));
  if (options.adapter.empty()) return model;
  CANVASS_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(options.adapter + kAdapterConfigFile));
  if (Member(config, "r") != options.rank || Member(config, "lora_alpha") != options.alpha ||
      Member(config, "use_rslora") == true)
    return Invalid("--adapter: its rank and alpha must be those of --rank and --alpha");
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors start,
                           MapSafetensors({{options.adapter + kAdapterWeightsFile}}));
  CANVASS_RETURN_IF_ERROR(Within("--adapter", model->Restore(start)));
  return model;
}

}  // namespace

absl::Status Tune(const TuneOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(const std::vector<LabelledCase> cases, ReadTrainingCases(options));
  const auto holds = [&](const char* file) {
    return std::filesystem::exists(options.output + file);
  };
  const std::array finished = {kAdapterWeightsFile, kAdapterConfigFile, "/adapter_model.bin",
                               kAdapterNotesFile, kAdapterTemplateFile};
  if (std::ranges::any_of(finished, holds) && !holds(kCheckpointFile))
    return Invalid(options.output, " already holds an adapter; name another folder");

  CANVASS_ASSIGN_OR_RETURN(const std::string name, ModelFor(options.model, options.adapter));
  CANVASS_ASSIGN_OR_RETURN(const ModelSource source, ModelSource::Open(name));
  if (source.family() == "Kev" || (!source.family().empty() && options.prompt_format.empty())) {
    return Invalid(source.name(), " is a decision checkpoint of ", source.family(),
                   ", which cannot be tuned in its own format; use `canvass calibrate`");
  }
  const ModelFiles& files = source.files();
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(config_path));
  const DecoderSpec& spec = architecture.spec;
  if (!spec.diffusion.autoregressive) return Invalid("tuning needs a model that has a causal mode");
  const std::string other_template = TemplateFor(options.chat_template, options.adapter);
  CANVASS_ASSIGN_OR_RETURN(const TextFiles text, ReadTextFiles(files, other_template));
  CANVASS_ASSIGN_OR_RETURN(const PromptFormats formats, PromptFormats::Load(options.prompt_format));
  CANVASS_ASSIGN_OR_RETURN(
      const Prompters prompters,
      Prompters::Create(text.tokenizer_json, text.chat_template, architecture.model_type, formats));
  CANVASS_ASSIGN_OR_RETURN(const AdapterNotes start, ReadAdapterNotes(options.adapter));
  AdapterNotes notes{
      .model = files.name().substr(0, files.name().find('@')),
      .prompt_version = start.prompt_version > 0 ? start.prompt_version : formats.default_version,
      .questions_first = cases[0].request.options().layout() == v1::LAYOUT_QUESTIONS_FIRST};
  if (options.denoising()) {
    CANVASS_RETURN_IF_ERROR(
        SettleDiffusion({.attention = "causal_prefix",
                         .block = options.diffusion_block,
                         .mask = options.mask_id,
                         .find_mask = [&] { return text.FindMask(/*spare=*/true); }},
                        architecture));
    notes.diffusion_block = spec.diffusion.block;
    notes.mask = spec.diffusion.mask;
  }
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<LoraModel> model,
                           LoadForTuning(options, files, spec));
  CANVASS_ASSIGN_OR_RETURN(notes.revision, files.Revision());
  // A run that a release with only prompt format 1 has paused goes on as it began.
  AdapterNotes in_version_1 = notes;
  in_version_1.revision = Version1Revision(notes.revision);
  in_version_1.prompt_version = 1;
  if (PausedDigest(options.output) == DigestOf(options, in_version_1, cases)) notes = in_version_1;
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter, prompters.Find(notes.prompt_version));

  TuneJob job{.options = options,
              .model = *model,
              .objective = {options.loss == "brier", spec.diffusion, options.pass_tokens},
              .notes = notes,
              .digest = DigestOf(options, notes, cases)};
  if (!other_template.empty()) {
    const std::string& jinja = text.chat_template.source;
    job.chat_template = jinja.empty() ? kNoChatTemplate : jinja;
    job.digest = Sha256(job.digest + job.chat_template);
  }
  const auto held_out =
      static_cast<size_t>(options.validation_share * static_cast<double>(cases.size()));
  std::deque<TuneExample> examples;
  for (const LabelledCase& labelled : cases) {
    CANVASS_ASSIGN_OR_RETURN(
        examples.emplace_back(),
        Within(absl::StrCat(options.cases.input.path, ", line ", labelled.line),
               WriteExample(*prompter, labelled, job, spec.max_positions - notes.diffusion_block)));
    (examples.size() <= held_out ? job.validation : job.training).push_back(&examples.back());
  }
  Log("tuning on ", job.training.size(), " cases, with ", job.validation.size(), " held out");
  StopDescriptor();
  return Train(job);
}

}  // namespace canvass
