// What every public call passes through: the drain gate, the key check, the memory budget, the log
// and the count.
#pragma once

#include <memory>
#include "common/base/log.h"
#include "common/base/resources.h"
#include "common/net/api_keys.h"
#include "common/net/call_gate.h"
#include "common/net/incoming_call.h"
#include "common/net/tracing.h"
#include "scheduler/service/fair_pool.h"
#include "scheduler/service/metrics.h"

namespace canvass {

// The threads that parse, tokenise and format. Large calls have their own, which give way to small
// ones and to workers on the same machine.
struct CallPools {
  FairPool small{1 + std::min(DefaultThreads(1), 16), /*niceness=*/0};
  FairPool large{std::min(DefaultThreads(1), 16), /*niceness=*/19};
};

// A call that has been let in. It is answered when the last reference to it goes, so whatever works
// on it just holds one.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(const char* method, CallPools& pools, std::shared_ptr<IncomingCall> incoming)
      : span(method, incoming->traceparent), pools_(pools), incoming_(std::move(incoming)) {}

  // Runs `step` on a pool. An error or an exception fails the call.
  void Post(absl::AnyInvocable<absl::Status()> step);
  // Counts `bytes` against the memory budget until the call is answered, or refuses.
  absl::Status TakeMemory(int64_t bytes) const { return incoming_->TakeMemory(bytes); }
  // The first failure stays. Both are thread-safe.
  void Fail(const absl::Status& status);
  absl::Status status() const;

  Caller caller;
  LogFields notes;  // For its span and its line in the log. One step at a time may add to them.
  Span span;

 private:
  CallPools& pools_;
  const std::shared_ptr<IncomingCall> incoming_;
  mutable absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// It is thread-safe, and must outlive its calls.
class FrontDoor {
 public:
  // It runs on a pool, and is given the request's body.
  using Handler = std::function<absl::Status(Call&, const std::string&)>;
  // It is kept until the call is answered, so it can own the request and the response.
  using Replier = std::function<void(const absl::Status&)>;

  // The references must outlive this.
  FrontDoor(CallGate& gate, const ApiKeys& keys, MemoryBudget& budget, SchedulerMetrics& metrics,
            const SchedulerSettings& settings);

  // Returns at once. It reads the body and runs `handle`, unless the server is stopping, the key
  // is wrong or the caller has had its share of memory. In any case it ends with `reply`.
  void Serve(const char* method, const std::shared_ptr<IncomingCall>& incoming, Handler handle,
             Replier reply);

  const ApiKeys& keys() const { return keys_; }

 private:
  void End(const char* method, Call& call, Clock::time_point start, const Replier& reply);

  CallGate& gate_;
  const ApiKeys& keys_;
  MemoryBudget& budget_;
  SchedulerMetrics& metrics_;
  const SchedulerSettings& settings_;
  CallPools pools_;
};

}  // namespace canvass
