// What every public call passes through: the drain gate, the key check, the log and the count.
#pragma once

#include <string>

#include "common/net/api_keys.h"
#include "common/net/call_gate.h"
#include "scheduler/service/answerer.h"

namespace canvass {

// Thread-safe.
class FrontDoor {
 public:
  // The first three must outlive this. `log_requests` is "all", "errors" or "none".
  FrontDoor(CallGate& gate, const ApiKeys& keys, SchedulerMetrics& metrics,
            std::string log_requests)
      : gate_(gate), keys_(keys), metrics_(metrics), log_requests_(std::move(log_requests)) {}

  // Fills in the caller's scope and runs `body`, unless the server is stopping or the key is wrong.
  absl::Status Serve(const char* method, Caller caller, std::string_view authorization,
                     absl::FunctionRef<absl::Status(Call&)> body);

  const ApiKeys& keys() const { return keys_; }

 private:
  CallGate& gate_;
  const ApiKeys& keys_;
  SchedulerMetrics& metrics_;
  const std::string log_requests_;
};

}  // namespace canvass
