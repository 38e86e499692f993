// The flags of a command that can run its own scheduler and workers.
#pragma once

#include <string>
#include <vector>

#include "cli/client.h"
#include "common/flags.h"

namespace canvass {

// Adds the flags of `group` that were given, for a child process to read again.
void PassOn(const CLI::App& group, std::vector<std::string>& flags);

// The parser writes into it, so it must stay where it is until the flags are parsed.
class ClusterFlags {
 public:
  explicit ClusterFlags(CLI::App& command)
      : worker_group_(AddWorkerFlags(command, worker_)),
        limit_group_(AddLimitFlags(command, limits_)),
        prompt_format_flag_(AddPromptFormatFlag(command, prompt_format_)) {}

  void AddWorkersFlag(CLI::App& command);
  // Call it after AddServerFlag().
  void AddCalibrationFlag(CLI::App& command);

  // With --server, --model picks one of its models and the other flags would do nothing.
  // The same goes for `url`, if the command has such a flag.
  CLI::Option* AddServerFlag(CLI::App& command, ClientOptions& options, CLI::Option* url = nullptr);

  // These two are for after parsing.
  ClusterOptions Cluster() const;
  void Complete(ClientOptions& options) const;

 private:
  WorkerSettings worker_;
  RequestLimits limits_;
  int num_workers_ = 1;
  std::string calibration_;
  std::string prompt_format_;
  CLI::App* worker_group_;
  CLI::App* limit_group_;
  CLI::Option* prompt_format_flag_;
  CLI::Option* workers_flag_ = nullptr;
};

}  // namespace canvass
