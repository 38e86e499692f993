// The commands of `canvass`. Each has a file in this folder, with its flags and its printing.
#pragma once

#include <functional>

#include "absl/status/status.h"
#include "common/config/flags.h"

namespace canvass {

struct Command {
  CLI::App* flags;
  std::function<absl::Status()> run;  // For after parsing. It owns what the flags write to.
};

Command AddAskCommand(CLI::App& app);
Command AddBatchCommand(CLI::App& app);
Command AddCalibrateCommand(CLI::App& app);
Command AddCapacityCommand(CLI::App& app);
Command AddDistillCommand(CLI::App& app);
Command AddEvalCommand(CLI::App& app);
Command AddFetchCommand(CLI::App& app);
Command AddGenerateCommand(CLI::App& app);
Command AddModelsCommand(CLI::App& app);
Command AddProfileCommand(CLI::App& app);
Command AddServeCommand(CLI::App& app);
Command AddTuneCommand(CLI::App& app);

}  // namespace canvass
