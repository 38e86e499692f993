// The `canvass profile` command.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/outputs.h"
#include "cli/plot.h"
#include "common/base/log.h"
#include "common/cost/choice.h"

namespace canvass {
namespace {

struct ProfileOptions {
  double seconds = 120;
  std::string svg_path = "crossovers.svg";  // Empty for none.
  bool json = false;
  ClientOptions client;
};

std::string FormatCosts(const Profile& profile) {
  const auto width = [](int term) {
    return std::max(10, static_cast<int>(kTermNames[term].size()) + 2);
  };
  std::string text = absl::StrFormat("%-24s", "ms per");
  for (int i = 0; i < kNumTerms; ++i) absl::StrAppendFormat(&text, "%*s", width(i), kTermNames[i]);
  text += "  median error\n";
  for (const StrategyCost& cost : profile.strategies) {
    absl::StrAppendFormat(&text, "  %-22s", cost.name);
    for (int i = 0; i < kNumTerms; ++i) absl::StrAppendFormat(&text, "%*.3g", width(i), cost.ms[i]);
    std::vector<double> errors;
    for (const Timing& timing : profile.timings) {
      if (timing.strategy == cost.name)
        errors.push_back(std::abs(cost.PredictMs(timing.shape) / timing.ms - 1));
    }
    std::ranges::sort(errors);
    text += errors.empty() ? "\n" : absl::StrFormat("%13.1f%%\n", 100 * errors[errors.size() / 2]);
  }
  return text;
}

std::string FormatCrossovers(const Profile& profile, const Scenario& scenario) {
  std::string text = DescribeScenario(scenario) + "\n";
  const std::vector<Crossover> crossovers = Crossovers(profile.strategies, scenario);
  for (size_t i = 0; i < crossovers.size(); ++i) {
    const int last =
        i + 1 < crossovers.size() ? crossovers[i + 1].questions - 1 : Scenario::kMaxQuestions;
    absl::StrAppendFormat(&text, "  %3d to %3d questions  %-24s", crossovers[i].questions, last,
                          crossovers[i].strategy);
    const char* separator = "";
    for (const int questions : {crossovers[i].questions, last}) {
      const Choice choice = *scenario.ChoiceAt(profile.strategies, questions);
      const auto& candidates = choice.candidates;
      absl::StrAppendFormat(&text, "%s%.1f ms ±%.0f%%", std::exchange(separator, " to "),
                            choice.chosen().predicted_ms, 100 * choice.chosen().error);
      if (choice.reason == Choice::Reason::kTie) {
        text += " (a tie)";
      } else if (candidates.size() > 1) {
        absl::StrAppendFormat(&text, " (next best +%.0f%%)",
                              100 * (candidates[1].predicted_ms / candidates[0].predicted_ms - 1));
      }
    }
    text += "\n";
  }
  return text;
}

std::string FormatReport(const Profile& profile) {
  std::string text = absl::StrCat(
      profile.model, "\n", profile.device, "\nA ", profile.full ? "full" : "short", " profile of ",
      profile.timings.size(), " timings\n\n", FormatCosts(profile),
      "\nThe quickest strategy for questions of ", Scenario::kQuestionTokens, " tokens:\n\n");
  for (const Scenario& scenario : ScenariosFor(profile.strategies))
    text += FormatCrossovers(profile, scenario);
  return text;
}

// Measures and stores a profile, or fetches those that a server is using, and shows the crossovers.
absl::Status ShowProfile(const ProfileOptions& options) {
  ClientOptions measuring = options.client;
  measuring.cluster.worker.profile_seconds = options.seconds;
  Client client;
  CANVASS_RETURN_IF_ERROR(client.Open(measuring));
  v1::GetProfilesRequest request;
  request.set_model(client.model());
  CANVASS_ASSIGN_OR_RETURN(const v1::GetProfilesResponse response,
                           client.CallAndWait(&v1::Canvass::Stub::GetProfiles, request));

  std::vector<Profile> profiles;
  for (const v1::WorkerProfile& entry : response.profiles()) {
    CANVASS_ASSIGN_OR_RETURN(profiles.emplace_back(), ParseProfile(entry.json()));
    const std::string heading =
        options.client.server.empty()
            ? ""
            : "Worker " + entry.worker() + ", as live timings have corrected it\n";
    CANVASS_RETURN_IF_ERROR(Print(options.json
                                      ? entry.json()
                                      : absl::StrCat(profiles.size() > 1 ? "\n" : "", heading,
                                                     FormatReport(profiles.back()))));
  }
  if (options.svg_path.empty()) return absl::OkStatus();
  CANVASS_RETURN_IF_ERROR(WriteFile(options.svg_path, PlotCrossovers(profiles)));
  Log("drew the crossovers in ", options.svg_path);
  return absl::OkStatus();
}

}  // namespace

Command AddProfileCommand(CLI::App& app) {
  CLI::App& profile =
      *app.add_subcommand("profile", "Time the strategies and show where each is quickest");
  const auto options = std::make_shared<ProfileOptions>();
  AddClusterFlags(profile, options->client.cluster);
  AddNumber(profile, "--seconds", options->seconds, 1, kMaxSeconds, "How long to measure for")
      ->excludes(AddServerFlag(profile, options->client));
  AddOutputFlag(profile, "--svg", options->svg_path,
                "Where to draw the crossovers; empty for nowhere")
      ->capture_default_str();
  profile.add_flag("--json", options->json, "Print the profile instead of a table");
  AddExamples(profile, {"canvass profile --model HuggingFaceTB/SmolLM2-135M-Instruct --seconds 60",
                        "canvass profile --server 127.0.0.1:50051 --svg live.svg"});
  return {&profile, [=] { return ShowProfile(*options); }};
}

}  // namespace canvass
