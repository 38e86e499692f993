// The scheduler program.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/settings.h"

namespace canvass {

// Serves canvass.v1.Canvass until SIGINT or SIGTERM. Fails if the first worker to come up holds a
// model that prompts cannot be written for.
absl::Status ServeScheduler(const std::vector<std::string>& workers, const RequestLimits& limits,
                            const ServerSettings& server);

}  // namespace canvass
