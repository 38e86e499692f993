// Times the strategies on one model, and fits their costs.
#pragma once

#include "absl/status/statusor.h"
#include "common/cost/profile.h"
#include "worker/models/model.h"

namespace canvass {

// Fills in `profile.strategies` and `profile.timings`, in about `seconds` unless the model is so
// slow that the three smallest shapes take longer. A short profile times a fixed list of shapes,
// and a full one adds seeded random ones. It overwrites the model's cache pages.
absl::Status MeasureProfile(Model& model, int pass_tokens, double seconds, Profile& profile);

}  // namespace canvass
