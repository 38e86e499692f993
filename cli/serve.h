// The `canvass serve` command.
#pragma once

#include <optional>
#include <string>

#include "cli/supervisor.h"

namespace canvass {

struct ServeOptions {
  static constexpr int kDefaultHttpPort = 8080;

  std::string host = "127.0.0.1";
  int port = 50051;
  std::optional<int> http_port;
  std::optional<int> metrics_port;
  ClusterOptions cluster;
};

// Runs until a stop signal.
absl::Status Serve(const ServeOptions& options);

}  // namespace canvass
