#include "cli/commands/commands.h"
#include "common/base/file.h"
#include "common/base/status.h"
#include "common/hub/text_files.h"
#include "worker/checkpoint/model_source.h"
#include "worker/models/families.h"

namespace canvass {
namespace {

// It checks the small files as a worker does, before it fetches the weights.
absl::Status FetchModel(const std::string& model, const std::string& chat_template) {
  CANVASS_ASSIGN_OR_RETURN(const ModelSource source, ModelSource::Open(model));
  const ModelFiles& files = source.files();
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  CANVASS_RETURN_IF_ERROR(ReadArchitecture(config_path).status());
  CANVASS_RETURN_IF_ERROR(ReadTextFiles(files, chat_template).status());
  CANVASS_RETURN_IF_ERROR(source.WeightPaths().status());
  return Print(source.name() + "\n");
}

}  // namespace

Command AddFetchCommand(CLI::App& app) {
  CLI::App& fetch =
      *app.add_subcommand("fetch", "Download models into the cache, without loading them");
  const auto models = std::make_shared<std::vector<std::string>>();
  fetch
      .add_option("model", *models, "A Hugging Face ID[@REVISION]; each is printed with its commit")
      ->required();
  const auto chat_template = std::make_shared<std::string>();
  AddChatTemplateFlag(fetch, *chat_template);
  AddExamples(fetch, {"canvass fetch HuggingFaceTB/SmolLM2-135M-Instruct"});
  return {&fetch, [=]() -> absl::Status {
            for (const std::string& model : *models)
              CANVASS_RETURN_IF_ERROR(FetchModel(model, *chat_template));
            return absl::OkStatus();
          }};
}

}  // namespace canvass
