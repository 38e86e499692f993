// The flags of the commands that read a file of cases.
#pragma once

#include "common/config/flags.h"
#include "learn/tune/tune.h"

namespace canvass {

void AddInputFlags(CLI::App& command, InputOptions& input);
// Those, and the ones for a labelled file.
void AddCaseFlags(CLI::App& command, CaseOptions& options);
// Those, and the rest of `canvass tune`.
void AddTuneFlags(CLI::App& command, TuneOptions& options);

}  // namespace canvass
