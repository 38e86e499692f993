// The flags of a command that can run its own scheduler and workers.
#pragma once

#include "client/client.h"
#include "common/config/flags.h"

namespace canvass {

// Adds the flags for the model, the limits and the prompt format.
void AddClusterFlags(CLI::App& command, ClusterOptions& cluster);
void AddWorkersFlag(CLI::App& command, ClusterOptions& cluster);

// Call it after those. With --server, --model picks one of its models, and the others would do
// nothing. The same goes for `url`, if the command has such a flag.
CLI::Option* AddServerFlag(CLI::App& command, ClientOptions& options, CLI::Option* url = nullptr);
// Call it after that.
void AddCalibrationFlag(CLI::App& command, ClusterOptions& cluster);

}  // namespace canvass
