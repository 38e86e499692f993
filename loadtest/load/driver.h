// Sends load, and times each request.
#pragma once

#include <string>
#include <vector>

#include "common/net/rpc.h"
#include "loadtest/load/workload.h"

namespace canvass {

struct LoadPlan {
  std::string server = "127.0.0.1:50051";
  ClientSettings connection;
  double rate = 0;      // Requests a second, whatever becomes of them. 0 for a closed loop.
  bool even = false;    // At even intervals, not at Poisson ones.
  int concurrency = 1;  // In a closed loop: callers that each wait for their answer.
  double seconds = 10;
  double warmup_seconds = 0;
  double timeout_seconds = 60;
  uint64_t seed = 0;
};

struct Shot {
  size_t shape = 0;
  double end_seconds = 0;  // From the end of the warm-up.
  bool warmup = false;     // Due before that.
  double latency_ms = 0;   // From when it was due to be sent, so that a slow sender hides nothing.
  absl::StatusCode code = absl::StatusCode::kOk;
  bool refused = false;  // For overload.
  // The rest is from an answer's trace.
  v1::Strategy strategy = v1::STRATEGY_UNSPECIFIED;
  int input_tokens = 0;
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
  double predicted_ms = 0;
};

// Fails if the server cannot count the first request's tokens. A stop signal ends the run early,
// and `plan.seconds` is then how long it lasted.
absl::StatusOr<std::vector<Shot>> SendLoad(LoadPlan& plan, const Workload& workload);

}  // namespace canvass
