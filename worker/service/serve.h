// The worker program.
#pragma once

#include "absl/status/status.h"
#include "common/config/settings.h"

namespace canvass {

// Loads the model, profiles it if need be, and serves until SIGINT or SIGTERM.
absl::Status ServeWorker(WorkerSettings settings);

}  // namespace canvass
