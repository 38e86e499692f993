#include "scheduler/service/front_door.h"

#include "common/status.h"

namespace canvass {

absl::Status FrontDoor::Serve(const char* method, Caller caller, std::string_view authorization,
                              absl::FunctionRef<absl::Status(Call&)> body) {
  const Clock::time_point start = Clock::now();
  Call call{std::move(caller)};
  absl::Status status = gate_.Pass([&] {
    CANVASS_ASSIGN_OR_RETURN(call.caller.scope, keys_.Check(authorization));
    try {
      return body(call);
    } catch (const std::bad_alloc&) {
      return absl::UnavailableError("the scheduler is out of memory");
    } catch (const std::system_error&) {
      return absl::UnavailableError("the scheduler is out of threads");
    }
  });
  metrics_.CountCall(method, status);
  if (log_requests_ == "all" || (log_requests_ == "errors" && !status.ok())) {
    // An error's message may quote the request, so only its code is logged.
    call.notes.insert(call.notes.begin(), {{"request_id", call.caller.request_id},
                                           {"method", method},
                                           {"code", absl::StatusCodeToString(status.code())},
                                           {"total_ms", Milliseconds(Clock::now() - start)}});
    LogEvent("request", call.notes);
  }
  return status;
}

}  // namespace canvass
