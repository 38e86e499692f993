#include <algorithm>
#include <vector>

#include "cli/commands/commands.h"
#include "common/program.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass", [&] {
    CLI::App app("Answers typed questions about a text with probabilities from a language model.");
    app.require_subcommand(1);
    const std::vector<Command> commands = {
        AddServeCommand(app),    AddAskCommand(app),       AddBatchCommand(app),
        AddEvalCommand(app),     AddCalibrateCommand(app), AddTuneCommand(app),
        AddGenerateCommand(app), AddProfileCommand(app),   AddCapacityCommand(app),
        AddFetchCommand(app),
    };
    AddExamples(app,
                {"canvass ask --state 'My card was charged twice.' --yes-no 'Is this a complaint?'",
                 "canvass serve --help", "source <(canvass --completion bash)"});
    ParseFlags(app, argc, argv);
    return std::ranges::find_if(commands, [](const Command& c) { return c.flags->parsed(); })
        ->run();
  });
}
