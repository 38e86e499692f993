#include "cli/commands/cluster_flags.h"

namespace canvass {

void PassOn(const CLI::App& group, std::vector<std::string>& flags) {
  for (const CLI::Option* option : group.get_options()) {
    if (option->count() > 0) flags.push_back(option->get_name() + "=" + option->as<std::string>());
  }
}

void ClusterFlags::AddWorkersFlag(CLI::App& command) {
  num_workers_ = kWorkerPerGpu;
  workers_flag_ =
      command
          .add_option("--workers", num_workers_,
                      "How many workers, each with its own copy of the model; by default "
                      "one for each GPU or group of GPUs, or 1")
          ->check(CLI::Range(1, 256).description(""));
}

void ClusterFlags::AddCalibrationFlag(CLI::App& command) {
  command.add_option("--calibration", calibration_, "A file from `canvass calibrate`")
      ->check(CLI::Validator(CLI::ExistingFile).description(""))
      ->excludes("--server");
}

CLI::Option* ClusterFlags::AddServerFlag(CLI::App& command, ClientOptions& options,
                                         CLI::Option* url) {
  CLI::Option* server = command.add_option(
      "--server", options.server, "Use the server at HOST:PORT instead of loading a model");
  if (workers_flag_ != nullptr) workers_flag_->excludes(server);
  prompt_format_flag_->excludes(server);
  if (url != nullptr) prompt_format_flag_->excludes(url);
  for (CLI::App* group : {worker_group_, limit_group_}) {
    for (CLI::Option* option : group->get_options()) {
      const std::string name = option->get_name();
      const bool allowed = name == "--help" || name == "--model" || name == "--profile-dir" ||
                           name == "--weights-dir" || name == "--short-profile-seconds";
      if (!allowed) option->excludes(server);
      if (!allowed && url != nullptr) option->excludes(url);
    }
  }
  CLI::App* connection = AddConnectionFlags(command, options.connection);
  for (CLI::Option* option : connection->get_options()) {
    if (option != connection->get_help_ptr() && url == nullptr) option->needs(server);
  }
  if (url != nullptr) url->excludes(server);
  return server;
}

ClusterOptions ClusterFlags::Cluster() const {
  // The variables have been read here. A worker that read them again would take the scheduler's
  // keys and certificate for its own.
  ClusterOptions options{.num_workers = num_workers_,
                         .worker = worker_,
                         .calibration_path = calibration_,
                         .scheduler_flags = {"--no-env"},
                         .worker_flags = {"--no-env"}};
  PassOn(*limit_group_, options.scheduler_flags);
  if (!calibration_.empty())
    options.scheduler_flags.insert(options.scheduler_flags.end(),
                                   {"--calibration=" + calibration_, "--require-calibration"});
  if (!prompt_format_.empty())
    options.scheduler_flags.push_back("--prompt-format=" + prompt_format_);
  PassOn(*worker_group_, options.worker_flags);
  std::erase_if(options.worker_flags, [](const std::string& flag) {
    return flag.starts_with("--device=") || flag.starts_with("--model=") ||
           flag.starts_with("--dtype=");
  });
  return options;
}

void ClusterFlags::Complete(ClientOptions& options) const {
  options.model = worker_.model;
  options.cluster = Cluster();
  options.cluster.scheduler_flags.emplace_back("--log-requests=none");
  options.limits = limits_;
}

}  // namespace canvass
