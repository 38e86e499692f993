#include "cli/capacity.h"

#include <unistd.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "common/file.h"
#include "common/json.h"
#include "common/profile/choice.h"
#include "common/profile/profile.h"
#include "common/status.h"

namespace canvass {
namespace {

absl::StatusOr<Profile> ReadProfileFile(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text,
                           path == "-" ? ReadAll(STDIN_FILENO, "standard input") : ReadFile(path));
  absl::StatusOr<Profile> profile = ParseProfile(text);
  if (!profile.ok()) return Within(path, profile.status());
  return profile;
}

absl::StatusOr<Choice::Candidate> Quickest(const Profile& profile, const CapacityOptions& options,
                                           bool cached) {
  const Shape shape{.state_tokens = options.state_tokens,
                    .cached_tokens = cached ? options.state_tokens : 0,
                    .questions = options.questions,
                    .question_tokens = options.questions * options.question_tokens};
  CANVASS_ASSIGN_OR_RETURN(const Choice choice, Choose(profile.strategies, shape, {}));
  return choice.chosen();
}

}  // namespace

absl::Status ShowCapacity(const CapacityOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(const Profile profile, ReadProfileFile(options.profile_path));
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

}  // namespace canvass
