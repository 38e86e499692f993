// Keeps a command from writing over its own inputs. MayReplace() is the other half of the rule.
#pragma once

#include "absl/status/status.h"
#include "common/config/flags.h"

namespace canvass {

// Declares a flag that names a file or folder that a command writes. Any other argument that names
// a file counts as an input.
CLI::Option* AddOutputFlag(CLI::App& command, const std::string& name, std::string& path,
                           const std::string& help, bool folder = false);

// For after parsing and before any work. Refuses an output that cannot be written, or that is an
// input or another output under any name. Standard input and output count too.
absl::Status CheckOutputs(CLI::App& command);

}  // namespace canvass
