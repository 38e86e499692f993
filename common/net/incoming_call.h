// What a server knows of one call, whether it came by gRPC or HTTP.
#pragma once

#include <algorithm>
#include <functional>
#include <stop_token>
#include <string>
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "common/base/digest.h"
#include "common/base/time.h"
#include "common/net/memory_budget.h"

namespace canvass {

// A handler gets it once the headers have come, on a thread that it must not block. It may then be
// used from any thread, but one at a time.
class IncomingCall {
 public:
  virtual ~IncomingCall() = default;

  // Starts to read the request's body, and calls `arrived` when that has ended, well or not. The
  // call must not be answered in between.
  virtual void Receive(std::function<void()> arrived) = 0;
  // For after that. It decompresses the body, so it may take a while. OUT_OF_RANGE if that gives
  // more than `most_bytes`, after which it may be called again. UNIMPLEMENTED for a form that is
  // not supported, DATA_LOSS if it is corrupt or cut short, RESOURCE_EXHAUSTED if `memory` has no
  // room.
  virtual absl::StatusOr<std::string> TakeBody(size_t most_bytes) = 0;

  // These two count the call's bytes against `memory`, if it has any. The first may refuse.
  absl::Status TakeMemory(size_t bytes) const {
    return memory ? memory->Take(static_cast<int64_t>(bytes)) : absl::OkStatus();
  }
  void KeepOnlyReply(size_t bytes) const {
    if (memory) memory->Set(static_cast<int64_t>(kOwnBytes + bytes));
  }
  // What any call takes, in the transport and in the server.
  static constexpr size_t kOwnBytes = 24 << 10;

  // Takes the caller's own id for the call, unless it could break a header or a line of the log.
  void OfferId(std::string_view own) {
    const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != '"' && c != '\\'; };
    if (!own.empty() && own.size() <= 128 && std::ranges::all_of(own, plain)) id = own;
  }

  std::string id = "req_" + RandomId();  // It is sent back with the reply.
  std::string traceparent;
  std::string authorization;
  std::string peer;  // It names the connection.
  // The handler may set it before Receive(). It is held until the reply has been sent.
  std::shared_ptr<MemoryBudget::Lease> memory;
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_source cancellation;  // It is set once the caller has left or the server gives up.
};

}  // namespace canvass
