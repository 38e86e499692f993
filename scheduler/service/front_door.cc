#include "scheduler/service/front_door.h"

#include "common/base/resources.h"
#include "common/base/status.h"

namespace canvass {

void Call::Post(absl::AnyInvocable<absl::Status()> step) {
  pool_.Post(
      [self = shared_from_this(), step = std::move(step)]() mutable { self->Fail(Guarded(step)); });
}

void Call::Fail(const absl::Status& status) {
  const absl::MutexLock lock(mutex_);
  status_.Update(status);
}

absl::Status Call::status() const {
  const absl::MutexLock lock(mutex_);
  return status_;
}

// There are at least two threads, so that one large request does not hold up all the small ones.
FrontDoor::FrontDoor(CallGate& gate, const ApiKeys& keys, SchedulerMetrics& metrics,
                     std::string log_requests)
    : gate_(gate),
      keys_(keys),
      metrics_(metrics),
      log_requests_(std::move(log_requests)),
      pool_(std::clamp(DefaultThreads(1), 2, 16)) {}

void FrontDoor::Serve(const char* method, const std::shared_ptr<IncomingCall>& incoming,
                      Handler handle, Replier reply) {
  absl::StatusOr<CallGate::Permit> permit = gate_.Enter();
  const absl::StatusOr<std::string> scope =
      permit.ok() ? keys_.Check(incoming->authorization) : permit.status();
  const std::shared_ptr<Call> call(
      new Call(pool_), [this, method, permit = std::move(permit), reply = std::move(reply),
                        start = Clock::now()](Call* ended) mutable {
        End(method, *std::unique_ptr<Call>(ended), start, std::exchange(reply, nullptr));
        permit = nullptr;
      });
  call->caller = {incoming->id, scope.value_or(""), incoming->deadline,
                  incoming->cancellation.get_token()};
  if (!scope.ok()) return call->Fail(scope.status());
  incoming->Receive([call, incoming, handle = std::move(handle)] {
    call->Post([&call = *call, incoming, handle]() -> absl::Status {
      CANVASS_ASSIGN_OR_RETURN(const std::string body, incoming->TakeBody());
      CANVASS_RETURN_IF_ERROR(call.caller.Waiting());
      return handle(call, body);
    });
  });
}

void FrontDoor::End(const char* method, Call& call, Clock::time_point start, const Replier& reply) {
  const absl::Status status = call.status();
  metrics_.CountCall(method, status);
  if (log_requests_ == "all" || (log_requests_ == "errors" && !status.ok())) {
    // An error's message may quote the request, so only its code is logged.
    call.notes.insert(call.notes.begin(), {{"request_id", call.caller.request_id},
                                           {"method", method},
                                           {"code", absl::StatusCodeToString(status.code())},
                                           {"total_ms", Milliseconds(Clock::now() - start)}});
    LogEvent("request", call.notes);
  }
  const absl::Status formatted = Guarded([&] { return reply(status), absl::OkStatus(); });
  if (!formatted.ok()) reply(formatted);
}

}  // namespace canvass
