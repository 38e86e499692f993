// Helpers for code that returns absl::Status.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#define CANVASS_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status canvass_status = (expression); !canvass_status.ok()) { \
      return canvass_status;                                                \
    }                                                                       \
  } while (false)

// CANVASS_ASSIGN_OR_RETURN(auto value, FunctionReturningStatusOr());
#define CANVASS_ASSIGN_OR_RETURN(target, expression) \
  CANVASS_ASSIGN_OR_RETURN_AS(CANVASS_JOIN(canvass_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define CANVASS_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                   \
  if (!result.ok()) return result.status();                     \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define CANVASS_JOIN(a, b) CANVASS_JOIN_EXPANDED(a, b)
#define CANVASS_JOIN_EXPANDED(a, b) a##b

namespace canvass {

// An INVALID_ARGUMENT error whose message is `parts` joined.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// What `step` returns, or else an error for what it throws.
template <typename Step>
absl::Status Guarded(Step&& step) {
  try {
    return step();
  } catch (const std::bad_alloc&) {
    return absl::UnavailableError("the server is out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// `status` with "context: " before its message. OK stays OK.
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

template <typename Value>
absl::StatusOr<Value> Within(std::string_view context, absl::StatusOr<Value> result) {
  if (result.ok()) return result;
  return Within(context, result.status());
}

// `status` with a detail for programs to read. OK stays OK.
inline absl::Status WithDetail(absl::Status status, std::string_view key, std::string_view value) {
  status.SetPayload(key, absl::Cord(value));
  return status;
}

// Empty if `status` has no such detail.
inline std::string Detail(const absl::Status& status, std::string_view key) {
  return std::string(status.GetPayload(key).value_or(absl::Cord()));
}

// The detail that marks overload, and the name of the header that carries it.
inline constexpr const char* kRetryAfterMs = "retry-after-ms";

// 0 unless `status` is of overload.
inline int RetryAfterMs(const absl::Status& status) {
  int ms = 0;
  return absl::SimpleAtoi(Detail(status, kRetryAfterMs), &ms) ? ms : 0;
}

}  // namespace canvass
