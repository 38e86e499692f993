#include "cli/serve.h"

#include "common/net/address.h"
#include "common/program.h"
#include "common/status.h"

namespace canvass {
namespace {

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

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  ClusterOptions cluster = options.cluster;
  cluster.address = HostPort(options.host, options.port);
  CANVASS_RETURN_IF_ERROR(FreeAddress(options.host, options.port).status());
  CANVASS_ASSIGN_OR_RETURN(const std::string http, HttpAddress(options));
  cluster.scheduler_flags.insert(cluster.scheduler_flags.end(),
                                 {"--http-listen=" + http, "--relay-worker-metrics"});
  if (options.metrics_port) {
    CANVASS_ASSIGN_OR_RETURN(const std::string metrics,
                             FreeAddress(options.host, *options.metrics_port));
    cluster.scheduler_flags.push_back("--metrics-listen=" + metrics);
  }
  Supervisor supervisor;
  const absl::Status started = supervisor.Start(cluster);
  if (!started.ok()) return absl::IsCancelled(started) ? absl::OkStatus() : started;
  Log("serving gRPC on ", supervisor.address());
  while (!WaitForStop(std::chrono::milliseconds(100))) supervisor.Tend();
  return absl::OkStatus();
}

}  // namespace canvass
