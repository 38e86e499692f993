#include "cli/commands/cluster_flags.h"

namespace canvass {

void AddClusterFlags(CLI::App& command, ClusterOptions& cluster) {
  AddWorkerFlags(command, cluster.worker);
  AddLimitFlags(command, cluster.scheduler.limits);
  AddPromptFormatFlag(command, cluster.scheduler.prompt_format);
}

void AddWorkersFlag(CLI::App& command, ClusterOptions& cluster) {
  cluster.num_workers = kWorkerPerGpu;
  AddNumber(command, "--workers", cluster.num_workers, 1, 256,
            "How many workers, each with its own copy of the model; by default one for each "
            "GPU or group of GPUs, or 1");
}

CLI::Option* AddServerFlag(CLI::App& command, ClientOptions& options, CLI::Option* url) {
  CLI::Option* server = command.add_option(
      "--server", options.server, "Use the server at HOST:PORT instead of loading a model");
  if (CLI::Option* workers = command.get_option_no_throw("--workers")) workers->excludes(server);
  std::vector<CLI::Option*> local = {command.get_option("--prompt-format")};
  for (const char* group : {"Model", "Limits"})
    std::ranges::copy(command.get_option_group(group)->get_options(), std::back_inserter(local));
  constexpr std::array kHarmless = {"--help", "--model", "--profile-dir", "--weights-dir",
                                    "--short-profile-seconds"};
  for (CLI::Option* option : local) {
    if (std::ranges::count(kHarmless, option->get_name()) > 0) continue;
    option->excludes(server);
    if (url != nullptr) option->excludes(url);
  }
  CLI::App* connection = AddConnectionFlags(command, options.connection);
  for (CLI::Option* option : connection->get_options()) {
    if (option != connection->get_help_ptr() && url == nullptr) option->needs(server);
  }
  if (url != nullptr) url->excludes(server);
  return server;
}

void AddCalibrationFlag(CLI::App& command, ClusterOptions& cluster) {
  command
      .add_option("--calibration", cluster.scheduler.calibration_paths,
                  "A file from `canvass calibrate`, or a folder of them; repeat for more")
      ->allow_extra_args(false)
      ->check(CLI::Validator(CLI::ExistingPath).description(""))
      ->excludes("--server");
}

}  // namespace canvass
