// The flags of the commands that read a file of cases.
#pragma once

#include "cli/labelled/cases.h"
#include "common/flags.h"

namespace canvass {

void AddInputFlags(CLI::App& command, InputOptions& input);
// Those, and the ones for a labelled file.
void AddCaseFlags(CLI::App& command, CaseOptions& options);

}  // namespace canvass
