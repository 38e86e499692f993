#include "cli/ask.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"

namespace canvass {
namespace {

void AddAskFlags(CLI::App& ask, AskOptions& options) {
  ask.add_option("request", options.request_path,
                 "A System One request in JSON; - for standard input");
  ask.add_option("--state", options.state, "The text that the questions are about");
  const auto add_question = [&](const std::string& flag, const char* form, const char* help) {
    ask.add_option_function<std::string>(
           flag,
           [&options, flag](const std::string& value) {
             options.questions.push_back({flag, value});
           },
           help)
        ->trigger_on_parse()
        ->type_name(form);
  };
  add_question("--yes-no", "QUESTION", "A yes/no question; each kind of question may be repeated");
  add_question("--choice", "QUESTION=A,B,C", "A question and its options");
  add_question("--score", "QUESTION=LOW,...,HIGH", "A question and its levels");
  ask.add_option("--strategy", options.strategy, "auto, fork_kv, single_pass or diffusion_canvas");
  ask.add_option("--consistency", options.consistency, "exact, isolated or joint");
  ask.add_option("--layout", options.layout, "state_first or questions_first");
  ask.add_option("--steps", options.steps, "The steps in which a joint canvas settles its answers")
      ->check(Positive());
  ask.add_option("--draws", options.draws, "The draws of noise to average, on DiffusionGemma")
      ->check(Positive());
  ask.add_option("--seed", options.seed, "Of that noise");
  CLI::Option* json =
      ask.add_flag("--json", options.json, "Print a System One response instead of a table");
  ask.add_flag("--show-prompt", options.show_prompt,
               "Print what the model reads instead of its answers")
      ->excludes(json);
}

}  // namespace

Command AddAskCommand(CLI::App& app) {
  CLI::App& ask = *app.add_subcommand("ask", "Ask questions about one state");
  const auto options = std::make_shared<AskOptions>();
  AddAskFlags(ask, *options);
  const auto cluster = std::make_shared<ClusterFlags>(ask);
  cluster->AddServerFlag(ask, options->client);
  cluster->AddCalibrationFlag(ask);
  AddExamples(ask,
              {"canvass ask --state 'My card was charged twice.' --yes-no 'Is this a complaint?' "
               "--choice 'Which team?=billing,shipping'",
               "canvass ask request.json --json --server 127.0.0.1:50051"});
  return {&ask, [=] {
            cluster->Complete(options->client);
            return Ask(*options);
          }};
}

}  // namespace canvass
