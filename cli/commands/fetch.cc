#include "cli/commands/commands.h"
#include "common/file.h"
#include "common/hub/model_files.h"
#include "common/status.h"

namespace canvass {
namespace {

absl::Status FetchModel(const std::string& model) {
  CANVASS_ASSIGN_OR_RETURN(const ModelFiles files,
                           ModelFiles::Open(model, HubOptions::FromEnvironment()));
  for (const char* file : {"config.json", "tokenizer.json"}) {
    CANVASS_RETURN_IF_ERROR(files.Path(file).status());
  }
  CANVASS_RETURN_IF_ERROR(files.ChatTemplate().status());
  CANVASS_RETURN_IF_ERROR(files.WeightPaths().status());
  return Print(files.name() + "\n");
}

}  // namespace

Command AddFetchCommand(CLI::App& app) {
  CLI::App& fetch =
      *app.add_subcommand("fetch", "Download models into the cache, without loading them");
  const auto models = std::make_shared<std::vector<std::string>>();
  fetch
      .add_option("model", *models, "A Hugging Face ID[@REVISION]; each is printed with its commit")
      ->required();
  AddExamples(fetch, {"canvass fetch HuggingFaceTB/SmolLM2-135M-Instruct"});
  return {&fetch, [=]() -> absl::Status {
            for (const std::string& model : *models) CANVASS_RETURN_IF_ERROR(FetchModel(model));
            return absl::OkStatus();
          }};
}

}  // namespace canvass
