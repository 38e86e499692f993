// What a server knows of one call, whether it came by gRPC or HTTP.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include "absl/status/statusor.h"
#include "common/base/digest.h"
#include "common/base/time.h"

namespace canvass {

// A handler gets it once the headers have come, on a thread that it must not block. It may then be
// used from any thread, but one at a time.
class IncomingCall {
 public:
  virtual ~IncomingCall() = default;

  // Starts to read the request's body, and calls `arrived` when that has ended, well or not. The
  // call must not be answered in between.
  virtual void Receive(std::function<void()> arrived) = 0;
  // For after that. It decompresses the body, so it may take a while. OUT_OF_RANGE if the body is
  // too large, UNIMPLEMENTED for a form that is not supported, DATA_LOSS if it is corrupt or cut
  // short.
  virtual absl::StatusOr<std::string> TakeBody() = 0;

  const std::string id = "req_" + RandomId();  // It is sent back with the reply.
  std::string authorization;
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_source cancellation;  // It is set once the caller has left or the server gives up.
};

}  // namespace canvass
