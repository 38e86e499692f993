// Finds workers: those that are listed, and those that DNS names stand for.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "scheduler/dispatch/worker_pool.h"

namespace canvass {

class Discovery {
 public:
  // As Resolve().
  using Resolver = std::function<absl::StatusOr<std::vector<std::string>>(const std::string&)>;

  // Each of `names` is "HOST:PORT".
  Discovery(std::vector<std::string> listed, std::vector<std::string> names, Resolver resolver)
      : listed_(std::move(listed)), names_(std::move(names)), resolver_(std::move(resolver)) {}

  // Resolves every name again. One that cannot be asked about keeps its last addresses.
  std::vector<WorkerAddress> Look();

 private:
  struct Known {
    std::vector<std::string> addresses;
    std::string news;  // What the log last said.
  };

  std::vector<std::string> listed_;
  std::vector<std::string> names_;
  Resolver resolver_;
  std::map<std::string, Known> known_;
};

}  // namespace canvass
