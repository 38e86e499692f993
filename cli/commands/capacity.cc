// The `canvass capacity` command.
#include <cmath>

#include "absl/strings/str_format.h"
#include "cli/commands/commands.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/cost/choice.h"
#include "common/cost/profile.h"
#include "learn/cases/questions_file.h"

namespace canvass {
namespace {

struct CapacityOptions {
  std::string profile_path;  // "-" for standard input.
  double rate = 0;           // Requests a second.
  int state_tokens = 300;
  int questions = 8;
  int question_tokens = 24;  // Of each question.
  double hit_ratio = 0;      // The share of requests whose state is cached.
  double utilisation = 0.7;
  int spare = 1;
  bool json = false;
};

absl::StatusOr<Choice::Candidate> Quickest(const Profile& profile, const CapacityOptions& options,
                                           bool cached) {
  const Shape shape{.state_tokens = options.state_tokens,
                    .cached_tokens = cached ? options.state_tokens : 0,
                    .questions = options.questions,
                    .question_tokens = options.questions * options.question_tokens};
  CANVASS_ASSIGN_OR_RETURN(const Choice choice, Choose(profile.strategies, shape, {}));
  return choice.chosen();
}

// Prints how many workers like the profiled one that load needs.
absl::Status ShowCapacity(const CapacityOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadTextArgument(options.profile_path));
  CANVASS_ASSIGN_OR_RETURN(const Profile profile, Within(options.profile_path, ParseProfile(text)));
  CANVASS_ASSIGN_OR_RETURN(const Choice::Candidate fresh, Quickest(profile, options, false));
  CANVASS_ASSIGN_OR_RETURN(const Choice::Candidate cached, Quickest(profile, options, true));
  const double mean_ms = std::lerp(fresh.predicted_ms, cached.predicted_ms, options.hit_ratio);
  const double busy = options.rate * mean_ms / 1000;
  const int64_t workers = std::llround(std::ceil(busy / options.utilisation)) + options.spare;
  if (options.json) {
    return Print(Json{{"new_ms", fresh.predicted_ms},
                      {"cached_ms", cached.predicted_ms},
                      {"requests_per_second_per_worker", 1000 / mean_ms},
                      {"busy_workers", busy},
                      {"workers", workers}}
                     .dump() +
                 "\n");
  }
  return Print(absl::StrFormat(
      "%s\n%s\n\n"
      "A new state      %.1f ms (%s)\n"
      "A cached state   %.1f ms (%s)\n"
      "One worker       %.3g requests a second at most, with %.0f%% of states cached\n"
      "The load         %g requests a second keep %.2f workers busy\n"
      "Workers          %d, for %.0f%% utilisation and %d spare\n",
      profile.model, profile.device, fresh.predicted_ms, fresh.strategy, cached.predicted_ms,
      cached.strategy, 1000 / mean_ms, 100 * options.hit_ratio, options.rate, busy, workers,
      100 * options.utilisation, options.spare));
}

}  // namespace

Command AddCapacityCommand(CLI::App& app) {
  CLI::App& capacity =
      *app.add_subcommand("capacity", "Turn a profile and a load into a number of workers");
  const auto options = std::make_shared<CapacityOptions>();
  capacity
      .add_option("profile", options->profile_path,
                  "What `canvass profile --json` printed; - for standard input")
      ->required();
  AddNumber(capacity, "--rate", options->rate, 1e-6, 1e7, "Requests a second at the peak")
      ->required();
  AddNumber(capacity, "--state-tokens", options->state_tokens, 0, 1e7, "Tokens in a state");
  AddNumber(capacity, "--questions", options->questions, 1, 65536, "Questions in a request");
  AddNumber(capacity, "--question-tokens", options->question_tokens, 1, 16384,
            "Tokens in each, with its options");
  AddNumber(capacity, "--hit-ratio", options->hit_ratio, 0, 1,
            "The share of requests whose state is cached");
  AddNumber(capacity, "--utilisation", options->utilisation, 0.01, 1,
            "How busy a worker should be at the peak");
  AddNumber(capacity, "--spare", options->spare, 0, 1000,
            "Workers to add for upgrades and failures");
  capacity.add_flag("--json", options->json, "Print JSON instead of a table");
  AddExamples(capacity,
              {"canvass capacity profile.json --rate 20 --state-tokens 300 --questions 8"});
  return {&capacity, [=] { return ShowCapacity(*options); }};
}

}  // namespace canvass
