// The worker program.
#pragma once

#include "absl/status/status.h"
#include "common/settings.h"

namespace canvass {

// Loads the model, profiles it if need be, and serves until SIGINT or SIGTERM.
absl::Status ServeWorker(WorkerSettings settings, const ServerSettings& server);

}  // namespace canvass
