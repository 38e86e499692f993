// The worker program.
#pragma once

#include "absl/status/status.h"
#include "common/settings.h"

namespace canvass {

// Loads the model, tries one pass, and serves until SIGINT or SIGTERM.
absl::Status ServeWorker(const WorkerSettings& settings, const ServerSettings& server);

}  // namespace canvass
