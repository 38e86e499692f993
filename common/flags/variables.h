// Flags from CANVASS_* environment variables.
#pragma once

#include <CLI/CLI.hpp>

namespace canvass {

// Fills the flags of `app` and of its chosen command that the command line left out. A variable
// that does not go with what is already given is ignored. Throws CLI::ValidationError, with the
// variable's name, for a bad value, where CLI11's own envname() would silently drop it.
void ReadVariables(CLI::App& app);

}  // namespace canvass
