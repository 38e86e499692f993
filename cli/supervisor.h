// Runs a scheduler and its workers on this machine.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/child.h"

namespace canvass {

struct ClusterOptions {
  std::string address;  // The scheduler's; empty for a private socket.
  int num_workers = 1;
  std::vector<std::string> scheduler_flags;
  std::vector<std::string> worker_flags;
};

// The workers listen on sockets in a private folder. Use from the main thread.
class Supervisor {
 public:
  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  // Stops the scheduler first, so that the requests it has accepted are still answered.
  ~Supervisor();

  // Returns once all are ready. Fails if one ends first, or with CANCELLED on a stop signal.
  absl::Status Start(const ClusterOptions& options);

  // Restarts those that end, until a stop signal.
  void Supervise();

  const std::string& address() const { return children_.front().address(); }

 private:
  std::string folder_;
  std::list<Child> children_;  // The scheduler is first.
};

}  // namespace canvass
