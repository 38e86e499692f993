#include "scheduler/service/http_errors.h"

#include "absl/strings/str_join.h"
#include "common/base/json.h"
#include "common/net/api_keys.h"
#include "common/net/overload.h"
#include "scheduler/api/faults.h"
#include "scheduler/prompt/prompter.h"

namespace canvass {
namespace {

HttpResponse TypedError(int code, std::string_view type, const absl::Status& status) {
  return {code, absl::StrCat(R"({"detail":{"error_type":")", type, R"(","message":)",
                             JsonString(status.message()), "}}")};
}

HttpResponse BadRequest(const absl::Status& status) {
  if (!Detail(status, kTooManyTokens).empty())
    return TypedError(400, "max_tokens_exceeded", status);
  const std::string type = Detail(status, kFaultType);
  if (type.empty()) return TypedError(400, "api_usage_error", status);
  if (type == kPlainFault) return HttpError(400, status.message());
  return {422, absl::StrCat(R"({"detail":[{"type":")", type, R"(","loc":["body")",
                            Detail(status, kFaultPlace), R"(],"msg":)",
                            JsonString(status.message()), "}]}")};
}

}  // namespace

HttpResponse SystemOneFailure(const absl::Status& status, const HttpCall& request) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return BadRequest(status);
    case absl::StatusCode::kDataLoss:
      return HttpError(400, status.message());
    case absl::StatusCode::kUnauthenticated:
      return TypedError(BearerKey(request.authorization).empty() ? 403 : 401,
                        "authentication_error", status);
    case absl::StatusCode::kPermissionDenied:
      return TypedError(403, "permission_error", status);
    case absl::StatusCode::kOutOfRange:
      return HttpError(413, status.message());
    case absl::StatusCode::kUnimplemented:
      return HttpError(415, status.message());
    case absl::StatusCode::kResourceExhausted: {
      HttpResponse response = TypedError(429, "overloaded_error", status);
      const int ms = RetryAfterMs(status);
      response.headers = {{kRetryAfterMs, absl::StrCat(ms)},
                          {"Retry-After", absl::StrCat((ms + 999) / 1000)}};
      return response;
    }
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kCancelled:  // If anyone is there to read this, the server is stopping.
      return TypedError(503, "unavailable_error", status);
    default:
      return TypedError(500, "internal_error", status);
  }
}

HttpResponse OpenAiFailure(const absl::Status& status, const HttpCall& request) {
  HttpResponse response = SystemOneFailure(status, request);
  Json code;
  if (response.status == 422) response.status = 400;
  if (!Detail(status, kTooManyTokens).empty()) code = "context_length_exceeded";
  if (response.status == 429) code = "rate_limit_exceeded";
  if (absl::IsUnauthenticated(status))
    std::tie(response.status, code) = std::pair(401, "invalid_api_key");
  if (absl::IsNotFound(status)) std::tie(response.status, code) = std::pair(404, "model_not_found");
  const std::string place = Detail(status, kFaultPlace);
  const Json param =
      place.empty()
          ? Json()
          : Json(absl::StrJoin(
                Json::parse("[" + place.substr(1) + "]").get<std::vector<std::string>>(), "."));
  const char* type = response.status >= 500   ? "server_error"
                     : response.status == 429 ? "rate_limit_error"
                                              : "invalid_request_error";
  response.body =
      absl::StrCat(R"({"error":{"message":)", JsonString(status.message()), R"(,"type":")", type,
                   R"(","param":)", param.dump(), R"(,"code":)", code.dump(), "}}");
  return response;
}

}  // namespace canvass
