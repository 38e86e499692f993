#include "cli/capacity.h"

#include "cli/commands/commands.h"

namespace canvass {

Command AddCapacityCommand(CLI::App& app) {
  CLI::App& capacity =
      *app.add_subcommand("capacity", "Turn a profile and a load into a number of workers");
  const auto options = std::make_shared<CapacityOptions>();
  const auto add = [&](const char* name, auto& value, double least, double most, const char* help) {
    return capacity.add_option(name, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->capture_default_str();
  };
  capacity
      .add_option("profile", options->profile_path,
                  "What `canvass profile --json` printed; - for standard input")
      ->required();
  add("--rate", options->rate, 1e-6, 1e7, "Requests a second at the peak")
      ->default_str("")
      ->required();
  add("--state-tokens", options->state_tokens, 0, 1e7, "Tokens in a state");
  add("--questions", options->questions, 1, 65536, "Questions in a request");
  add("--question-tokens", options->question_tokens, 1, 16384, "Tokens in each, with its options");
  add("--hit-ratio", options->hit_ratio, 0, 1, "The share of requests whose state is cached");
  add("--utilisation", options->utilisation, 0.01, 1, "How busy a worker should be at the peak");
  add("--spare", options->spare, 0, 1000, "Workers to add for upgrades and failures");
  capacity.add_flag("--json", options->json, "Print JSON instead of a table");
  AddExamples(capacity,
              {"canvass capacity profile.json --rate 20 --state-tokens 300 --questions 8"});
  return {&capacity, [=] { return ShowCapacity(*options); }};
}

}  // namespace canvass
