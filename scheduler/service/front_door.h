// What every public call passes through: the drain gate, the key check, the log and the count.
#pragma once

#include <memory>
#include "common/base/log.h"
#include "common/base/thread_pool.h"
#include "common/net/api_keys.h"
#include "common/net/call_gate.h"
#include "common/net/incoming_call.h"
#include "scheduler/service/metrics.h"

namespace canvass {

// A call that has been let in. It is answered when the last reference to it goes, so whatever works
// on it just holds one.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(ThreadPool& pool) : pool_(pool) {}

  // Runs `step` on the pool. An error or an exception fails the call.
  void Post(absl::AnyInvocable<absl::Status()> step);
  // The first failure stays. Both are thread-safe.
  void Fail(const absl::Status& status);
  absl::Status status() const;

  Caller caller;
  LogFields notes;  // For its line in the log. One step at a time may add to them.

 private:
  ThreadPool& pool_;
  mutable absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// It is thread-safe, and must outlive its calls.
class FrontDoor {
 public:
  // It runs on the pool, and is given the request's body.
  using Handler = std::function<absl::Status(Call&, const std::string&)>;
  // It is kept until the call is answered, so it can own the request and the response.
  using Replier = std::function<void(const absl::Status&)>;

  // The first three must outlive this. `log_requests` is "all", "errors" or "none".
  FrontDoor(CallGate& gate, const ApiKeys& keys, SchedulerMetrics& metrics,
            std::string log_requests);

  // Returns at once. It reads the body and runs `handle`, unless the server is stopping or the key
  // is wrong. In any case it ends with `reply`.
  void Serve(const char* method, const std::shared_ptr<IncomingCall>& incoming, Handler handle,
             Replier reply);

  const ApiKeys& keys() const { return keys_; }

 private:
  void End(const char* method, Call& call, Clock::time_point start, const Replier& reply);

  CallGate& gate_;
  const ApiKeys& keys_;
  SchedulerMetrics& metrics_;
  const std::string log_requests_;
  ThreadPool pool_;  // It parses, tokenises and formats.
};

}  // namespace canvass
