#include "worker/profile/audit.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/cost/fit.h"

namespace canvass {
namespace {

// A profile is refuted if three quarters of this many requests are off the same way by the factor.
constexpr size_t kAuditedRequests = 64;
constexpr double kRefutingFactor = 1.3;

}  // namespace

void ProfileAudit::Weigh(const Timing& timing) {
  Profile& profile = stored_.profile;
  const auto cost_of = [&](const Timing& one) {
    return std::ranges::find(profile.strategies, one.strategy, &StrategyCost::name);
  };
  if (stored_.path.empty() || cost_of(timing) == profile.strategies.end()) return;
  recent_.push_back(timing);
  if (recent_.size() < kAuditedRequests) return;
  const std::vector<Timing> seen = std::exchange(recent_, {});
  std::vector<double> ratios;
  ratios.reserve(seen.size());
  for (const Timing& one : seen) ratios.push_back(one.ms / cost_of(one)->PredictMs(one.shape));
  std::ranges::sort(ratios);
  if (ratios[kAuditedRequests / 4] < kRefutingFactor &&
      ratios[kAuditedRequests * 3 / 4] > 1 / kRefutingFactor)
    return;

  // The old timings still say how other shapes compare with these.
  const double ratio = ratios[kAuditedRequests / 2];
  for (Timing& old : profile.timings) old.ms *= ratio;
  std::vector<Timing> all = profile.timings;
  all.insert(all.end(), seen.begin(), seen.end());
  Fit(all, profile.strategies);
  const absl::Status written = WriteFile(stored_.path, FormatProfile(profile));
  Log(absl::StrFormat("requests take %.2g times what the profile says; ", ratio),
      written.ok() ? "replaced " + stored_.path : std::string(written.message()));
}

}  // namespace canvass
