// The `canvass serve` command.
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/net/access.h"
#include "common/net/address.h"

namespace canvass {
namespace {

struct ServeOptions {
  static constexpr int kDefaultHttpPort = 8080;

  std::string host = "127.0.0.1";
  int port = 50051;
  std::optional<int> http_port;
  std::optional<int> metrics_port;
  ClusterOptions cluster;
};

// Port 0 is settled here, so that a restarted scheduler comes back on the same one.
absl::StatusOr<std::string> FreeAddress(const std::string& host, int port) {
  const absl::StatusOr<int> free = CheckBindable(HostPort(host, port));
  CANVASS_RETURN_IF_ERROR(Within("cannot listen on " + HostPort(host, port), free.status()));
  return HostPort(host, *free);
}

// Someone who has not asked for HTTP is not stopped by its usual port being taken.
absl::StatusOr<std::string> HttpAddress(const ServeOptions& options) {
  if (options.http_port) return FreeAddress(options.host, *options.http_port);
  if (options.port != 0 && options.port != ServeOptions::kDefaultHttpPort) {
    absl::StatusOr<std::string> usual = FreeAddress(options.host, ServeOptions::kDefaultHttpPort);
    if (!absl::IsUnavailable(usual.status())) return usual;
    Log("port ", ServeOptions::kDefaultHttpPort,
        " is in use, so HTTP takes another (see --http-port)");
  }
  return FreeAddress(options.host, 0);
}

// Runs until a stop signal.
absl::Status Serve(const ServeOptions& options) {
  ClusterOptions cluster = options.cluster;
  SchedulerSettings& scheduler = cluster.scheduler;
  scheduler.server.address = HostPort(options.host, options.port);
  CANVASS_RETURN_IF_ERROR(PrepareAccess(scheduler.server, scheduler.server.address));
  CANVASS_RETURN_IF_ERROR(FreeAddress(options.host, options.port).status());
  CANVASS_ASSIGN_OR_RETURN(scheduler.http_address, HttpAddress(options));
  scheduler.relay_worker_metrics = true;
  if (options.metrics_port) {
    CANVASS_ASSIGN_OR_RETURN(scheduler.server.metrics_address,
                             FreeAddress(options.host, *options.metrics_port));
  }
  Supervisor supervisor;
  const absl::Status started = supervisor.Start(cluster);
  if (!started.ok()) return absl::IsCancelled(started) ? absl::OkStatus() : started;
  Log("serving gRPC on ", supervisor.address());
  while (!WaitForStop(std::chrono::milliseconds(100))) supervisor.Tend();
  return absl::OkStatus();
}

}  // namespace

Command AddServeCommand(CLI::App& app) {
  CLI::App& serve = *app.add_subcommand("serve", "Run a scheduler and its workers");
  const auto options = std::make_shared<ServeOptions>();
  const CLI::Validator port = CLI::Range(0, 65535).description("");
  serve.add_option("--host", options->host, "The address to listen on")->capture_default_str();
  AddNumber(serve, "--port", options->port, 0, 65535, "The gRPC port; 0 takes any free one");
  serve
      .add_option("--http-port", options->http_port,
                  "The HTTP port; by default 8080 if that is free")
      ->check(port);
  serve
      .add_option("--metrics-port", options->metrics_port,
                  "A port for /metrics, /healthz and /readyz, with no TLS or key")
      ->check(port);
  AddLogFlag(serve);
  AddClusterFlags(serve, options->cluster);
  AddWorkersFlag(serve, options->cluster);
  AddServerFlags(serve, options->cluster.scheduler.server);
  AddSchedulerFlags(serve, options->cluster.scheduler);
  AddExamples(serve, {"canvass serve --model HuggingFaceTB/SmolLM2-135M-Instruct",
                      "canvass serve --host 0.0.0.0 --workers 2 --api-keys keys.txt"});
  return {&serve, [=] { return Serve(*options); }};
}

}  // namespace canvass
