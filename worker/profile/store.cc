#include "worker/profile/store.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/cost/fit.h"
#include "worker/engine/strategies/strategies.h"
#include "worker/profile/sampler.h"

namespace canvass {
namespace {

absl::StatusOr<Profile> ReadProfile(const std::string& path, const Model& model) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Profile> profile = ParseProfile(text);
  if (!profile.ok()) return Within(path, profile.status());
  const std::vector<Planner> planners = Planners(model.limits().diffusion);
  if (!std::ranges::is_permutation(
          profile->strategies, planners, {},
          [](const StrategyCost& cost) { return std::string_view(cost.name); }, &Planner::name)) {
    return Invalid(path, ": it has other strategies than this model; run `canvass profile` again");
  }
  // Version 1 has no families. Its costs are fitted again to its timings, and its file stays.
  if (!profile->strategies[0].family.empty()) return profile;
  for (StrategyCost& cost : profile->strategies)
    cost.family = std::ranges::find(planners, cost.name, &Planner::name)->Family();
  Fit(profile->timings, profile->strategies);
  return profile;
}

}  // namespace

absl::StatusOr<StoredProfile> ObtainProfile(Profile key, Model& model,
                                            const WorkerSettings& settings) {
  std::string path = ProfilePath(settings.profile_dir, key);
  key.full = settings.profile_seconds > 0;
  if (key.full && path.empty())
    return Invalid("there is no home folder to store in; give --profile-dir");
  if (key.full) {
    CANVASS_RETURN_IF_ERROR(MakeParents(path));
  } else if (!path.empty()) {
    absl::StatusOr<Profile> stored = ReadProfile(path, model);
    if (stored.ok()) return StoredProfile{*std::move(stored), path};
    if (!absl::IsNotFound(stored.status())) {
      Log("not using the stored profile: ", stored.status().message());
      path.clear();
    }
  }

  const double seconds = key.full ? settings.profile_seconds : settings.short_profile_seconds;
  Log("timing the strategies, for up to ", seconds, " s");
  const Clock::time_point start = Clock::now();
  CANVASS_RETURN_IF_ERROR(MeasureProfile(model, settings.pass_tokens, seconds, key));
  const absl::Status stored = path.empty() ? absl::OkStatus() : WriteFile(path, FormatProfile(key));
  if (key.full) CANVASS_RETURN_IF_ERROR(stored);
  Log(absl::StrFormat("took %d timings in %.1f s", key.timings.size(),
                      Milliseconds(Clock::now() - start) / 1000),
      path.empty() ? "" : "; ",
      stored.ok() && !path.empty() ? "stored in " + path : std::string(stored.message()));
  return StoredProfile{std::move(key), stored.ok() ? path : ""};
}

}  // namespace canvass
