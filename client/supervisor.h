// Runs a scheduler and its workers on this machine.
#pragma once

#include <list>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "client/child.h"
#include "client/placement.h"

namespace canvass {

struct ClusterOptions {
  SchedulerSettings scheduler{.server = {},
                              .require_calibration = true};  // No address means a private socket.
  WorkerSettings worker;
  int num_workers = 1;  // Or kWorkerPerGpu.
  // A calibration that is not served, but whose model and precision are used as a served one's are.
  std::string calibration_path;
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
