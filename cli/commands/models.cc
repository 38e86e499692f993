#include "absl/strings/str_format.h"
#include "cli/commands/commands.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "common/hub/text_files.h"
#include "scheduler/prompt/prompters.h"
#include "worker/checkpoint/model_source.h"
#include "worker/models/families.h"
#include "worker/models/weight_sizes.h"

namespace canvass {
namespace {

constexpr std::pair<std::string_view, std::string_view> kRecommendedModels[] = {
#include "recommended_models.inc"
};

std::string ModelFact(std::string_view name, std::string_view value) {
  return absl::StrFormat("  %-10s %s\n", name, value);
}

absl::Status ListRecommended() {
  const Json models = ParseJson(kRecommendedModels[0].second).value();
  std::string text;
  for (const auto& [id, facts] : models.items()) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", id, "\n");
    for (const auto& [name, value] : facts.items())
      text += ModelFact(name, value.get<std::string>());
  }
  return Print(text);
}

// It makes every check that a worker and a scheduler can make without the weights.
absl::Status DescribeModel(const std::string& model) {
  CANVASS_ASSIGN_OR_RETURN(const ModelSource source, ModelSource::Open(model));
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, source.files().Path("config.json"));
  CANVASS_ASSIGN_OR_RETURN(const Architecture architecture, ReadArchitecture(config_path));
  CANVASS_ASSIGN_OR_RETURN(const TextFiles files, ReadTextFiles(source.files(), ""));
  CANVASS_RETURN_IF_ERROR(Prompters::Create(files.tokenizer_json, files.chat_template,
                                            architecture.model_type, *PromptFormats::Load(""),
                                            source.decision_format())
                              .status());
  const DecoderSpec& spec = architecture.spec;
  const WeightSizes sizes(spec);
  std::string text = source.name() + "\n" + ModelFact("type", architecture.model_type);
  const char* stock = files.chat_template.source.empty() ? "a base model" : "a chat model";
  text += ModelFact(
      "read as", source.family().empty() ? stock : "a decision checkpoint of " + source.family());
  const bool quantised = spec.quantisation.method != Quantisation::Method::kNone;
  text += ModelFact(
      "size", absl::StrFormat("%.2f million parameters%s",
                              1e-6 * static_cast<double>(sizes.projections + sizes.embeddings),
                              quantised ? ", quantised" : ""));
  text += ModelFact("context", absl::StrCat(spec.max_positions, " tokens"));
  const int64_t room = UsableMemoryBytes();
  for (const char* dtype : {"int8", "bf16", "f32"}) {
    text +=
        ModelFact(dtype, absl::StrCat(FormatBytes(sizes.Bytes(dtype)), " for the weights, which ",
                                      sizes.Bytes(dtype) <= room ? "fit" : "do not fit",
                                      " in this machine's ", FormatBytes(room)));
  }
  return Print(text);
}

}  // namespace

Command AddModelsCommand(CLI::App& app) {
  CLI::App& models = *app.add_subcommand(
      "models", "List recommended models, or say whether one will run and in how much memory");
  const auto model = std::make_shared<std::string>();
  models.add_option("model", *model,
                    "A Hugging Face ID[@REVISION] or a folder; only its small files are fetched");
  AddExamples(models, {"canvass models", "canvass models HuggingFaceTB/SmolLM2-135M-Instruct"});
  return {&models, [=] { return model->empty() ? ListRecommended() : DescribeModel(*model); }};
}

}  // namespace canvass
