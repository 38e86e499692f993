// Runs a scheduler and its workers on this machine.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/child.h"
#include "cli/placement.h"

namespace canvass {

struct ClusterOptions {
  std::string address;    // The scheduler's; empty for a private socket.
  int num_workers = 1;    // Or kWorkerPerGpu.
  WorkerSettings worker;  // Its model, precision and placement are added to `worker_flags`.
  // A file whose model and precision are used where `worker` names none. Empty for none.
  std::string calibration_path;
  std::vector<std::string> scheduler_flags;
  std::vector<std::string> worker_flags;
  double drain_seconds = 0;  // How long the scheduler may take to stop.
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

  // Restarts those that have ended. Call it several times a second.
  void Tend();

  const std::string& address() const { return children_.front().address(); }

 private:
  // One that keeps failing before it is ready waits twice as long each time.
  struct Backoff {
    std::chrono::milliseconds pause{};
    Clock::time_point until;
  };

  std::string folder_;
  Clock::duration drain_{};
  std::map<Child*, Backoff> backoffs_;
  std::list<Child> children_;  // The scheduler is first.
};

}  // namespace canvass
