#include <algorithm>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/outputs.h"
#include "common/base/program.h"
#include "common/base/status.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass", [&]() -> absl::Status {
    CLI::App app("Answers typed questions about a text with probabilities from a language model.");
    app.require_subcommand(1);
    const std::vector<Command> commands = {
        AddServeCommand(app),    AddAskCommand(app),       AddBatchCommand(app),
        AddEvalCommand(app),     AddCalibrateCommand(app), AddDistillCommand(app),
        AddTuneCommand(app),     AddGenerateCommand(app),  AddProfileCommand(app),
        AddCapacityCommand(app), AddModelsCommand(app),    AddFetchCommand(app),
    };
    AddExamples(app,
                {"canvass ask --state 'My card was charged twice.' --yes-no 'Is this a complaint?'",
                 "canvass serve --help", "source <(canvass --completion bash)"});
    ParseFlags(app, argc, argv);
    const Command& command =
        *std::ranges::find_if(commands, [](const Command& c) { return c.flags->parsed(); });
    CANVASS_RETURN_IF_ERROR(CheckOutputs(*command.flags));
    return command.run();
  });
}
