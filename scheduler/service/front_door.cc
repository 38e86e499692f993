#include "scheduler/service/front_door.h"

#include "common/base/status.h"

namespace canvass {
namespace {

// The steps of a call that holds more memory than this may take long.
constexpr int64_t kLargeBytes = 256 << 10;

// A compressed body shows its size only as it is read, so it is first tried as a small one.
void PostReading(Call& call, const std::shared_ptr<IncomingCall>& incoming,
                 const FrontDoor::Handler& handle) {
  call.Post([&call, incoming, handle]() -> absl::Status {
    CANVASS_RETURN_IF_ERROR(call.caller.Waiting());
    const bool large = incoming->memory->bytes() > kLargeBytes;
    const absl::StatusOr<std::string> body =
        incoming->TakeBody(large ? kMaxRequestBytes : 2 * kLargeBytes);
    if (body.ok()) return handle(call, *body);
    if (large || incoming->memory->bytes() <= kLargeBytes || !absl::IsOutOfRange(body.status()))
      return body.status();
    PostReading(call, incoming, handle);
    return absl::OkStatus();
  });
}

}  // namespace

void Call::Post(absl::AnyInvocable<absl::Status()> step) {
  FairPool& pool = incoming_->memory->bytes() > kLargeBytes ? pools_.large : pools_.small;
  pool.Post(caller.account.id, [self = shared_from_this(), step = std::move(step)]() mutable {
    self->Fail(Guarded(step));
  });
}

void Call::Fail(const absl::Status& status) {
  const absl::MutexLock lock(mutex_);
  status_.Update(status);
}

absl::Status Call::status() const {
  const absl::MutexLock lock(mutex_);
  return status_;
}

FrontDoor::FrontDoor(CallGate& gate, const ApiKeys& keys, MemoryBudget& budget,
                     SchedulerMetrics& metrics, const SchedulerSettings& settings)
    : gate_(gate), keys_(keys), budget_(budget), metrics_(metrics), settings_(settings) {}

void FrontDoor::Serve(const char* method, const std::shared_ptr<IncomingCall>& incoming,
                      Handler handle, Replier reply) {
  absl::StatusOr<CallGate::Permit> permit = gate_.Enter();
  const absl::StatusOr<Account> account = keys_.Check(incoming->authorization, incoming->peer);
  const absl::Status admitted = permit.ok() ? account.status() : permit.status();
  const std::shared_ptr<Call> call(
      new Call(method, pools_, incoming),
      [this, method, permit = std::move(permit), reply = std::move(reply),
       start = Clock::now()](Call* ended) mutable {
        End(method, *std::unique_ptr<Call>(ended), start, std::exchange(reply, nullptr));
        permit = nullptr;
      });
  call->caller = {incoming->id,
                  account.value_or(Account{.name = "unknown"}),
                  settings_.server.api_keys_file.empty() && !settings_.single_caller,
                  incoming->deadline,
                  incoming->cancellation.get_token(),
                  call->span.traceparent()};
  if (!admitted.ok()) return call->Fail(admitted);
  incoming->memory = std::make_shared<MemoryBudget::Lease>(budget_, account->id);
  if (const absl::Status room = incoming->TakeMemory(IncomingCall::kOwnBytes); !room.ok())
    return call->Fail(room);
  incoming->Receive(
      [call, incoming, handle = std::move(handle)] { PostReading(*call, incoming, handle); });
}

void FrontDoor::End(const char* method, Call& call, Clock::time_point start, const Replier& reply) {
  const absl::Status status = call.status();
  metrics_.CountCall(method, call.caller, status);
  // An error's message may quote the request, so only its code is noted.
  call.notes.insert(call.notes.begin(), {{"request_id", call.caller.request_id},
                                         {"method", method},
                                         {"caller", call.caller.account.name},
                                         {"code", absl::StatusCodeToString(status.code())},
                                         {"total_ms", Milliseconds(Clock::now() - start)}});
  call.span.End(status, call.notes);
  if (settings_.log_requests == "all" || (settings_.log_requests == "errors" && !status.ok()))
    LogEvent("request", call.notes);
  const absl::Status formatted = Guarded([&] { return reply(status), absl::OkStatus(); });
  if (!formatted.ok()) reply(formatted);
}

}  // namespace canvass
