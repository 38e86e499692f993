#include "cli/serve.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"

namespace canvass {
namespace {

class ServeFlags {
 public:
  explicit ServeFlags(CLI::App& serve) : cluster_(serve), log_format_(AddLogFlag(serve)) {
    const CLI::Validator port = CLI::Range(0, 65535).description("");
    serve.add_option("--host", options_.host, "The address to listen on")->capture_default_str();
    serve.add_option("--port", options_.port, "The gRPC port; 0 takes any free one")
        ->check(port)
        ->capture_default_str();
    serve
        .add_option("--http-port", options_.http_port,
                    "The HTTP port; by default 8080 if that is free")
        ->check(port);
    serve
        .add_option("--metrics-port", options_.metrics_port,
                    "A port for /metrics, /healthz and /readyz, with no TLS or key")
        ->check(port);
    cluster_.AddWorkersFlag(serve);
    groups_ = {AddServerFlags(serve, server_), AddSchedulerFlags(serve, scheduler_)};
  }

  const ServeOptions& Options() {
    ClusterOptions& cluster = options_.cluster = cluster_.Cluster();
    for (const CLI::App* group : groups_) PassOn(*group, cluster.scheduler_flags);
    for (auto* flags : {&cluster.scheduler_flags, &cluster.worker_flags}) {
      if (log_format_->count() > 0)
        flags->push_back("--log-format=" + log_format_->as<std::string>());
    }
    cluster.scheduler_flags.emplace_back("--require-calibration");
    cluster.calibration_path = scheduler_.calibration_file;
    cluster.drain_seconds = scheduler_.drain_delay_seconds + server_.drain_seconds;
    return options_;
  }

 private:
  ServeOptions options_;
  ServerSettings server_;
  SchedulerSettings scheduler_;
  ClusterFlags cluster_;
  CLI::Option* log_format_;
  std::vector<CLI::App*> groups_;
};

}  // namespace

Command AddServeCommand(CLI::App& app) {
  CLI::App& serve = *app.add_subcommand("serve", "Run a scheduler and its workers");
  const auto flags = std::make_shared<ServeFlags>(serve);
  AddExamples(serve, {"canvass serve --model HuggingFaceTB/SmolLM2-135M-Instruct",
                      "canvass serve --host 0.0.0.0 --workers 2 --api-keys keys.txt"});
  return {&serve, [=] { return Serve(flags->Options()); }};
}

}  // namespace canvass
