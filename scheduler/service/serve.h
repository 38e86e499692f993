// The scheduler program.
#pragma once

#include "absl/status/status.h"
#include "common/config/settings.h"

namespace canvass {

// Serves until SIGINT or SIGTERM, and then drains. Fails if the first worker to come up holds a
// model that prompts cannot be written for.
absl::Status ServeScheduler(const SchedulerSettings& settings);

}  // namespace canvass
