// The connection to one worker.
#pragma once

#include <functional>
#include "absl/status/statusor.h"
#include "scheduler/dispatch/work.h"

namespace canvass {

// It is thread-safe.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;

  // Blocks.
  virtual absl::StatusOr<wire::DescribeResponse> Describe(wire::DescribeRequest request,
                                                          Clock::duration timeout) = 0;

  // Returns at once. It calls `on_reply` for each message and then `on_end` once, on any thread.
  // The call is cancelled along with the caller's own.
  virtual void Run(wire::RunRequest request, const Caller& caller,
                   std::function<void(const wire::RunResponse&)> on_reply,
                   std::function<void(absl::Status)> on_end) = 0;
  // Ends the calls in progress with CANCELLED.
  virtual void CancelAll() = 0;
};

}  // namespace canvass
