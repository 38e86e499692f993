// Helpers for code that returns absl::Status.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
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

// `status` with "context: " before its message. OK stays OK.
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace canvass
