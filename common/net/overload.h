// The refusal of a call that could be answered later.
#pragma once

#include <algorithm>
#include <array>

#include "common/base/status.h"

namespace canvass {

// The detail of a refusal that says which bound was met. It is one of kRefusalReasons.
inline constexpr const char* kRefusalReason = "refusal";
inline constexpr std::array kRefusalReasons = {"tokens", "requests", "deadline", "rate", "memory"};

// RESOURCE_EXHAUSTED, with that detail and kRetryAfterMs.
inline absl::Status Overloaded(const char* reason, std::string_view why, double retry_after_ms) {
  const std::string ms = absl::StrCat(static_cast<int>(std::clamp(retry_after_ms, 10.0, 60'000.0)));
  const absl::Status status =
      absl::ResourceExhaustedError(absl::StrCat("overloaded: ", why, "; try again in ", ms, " ms"));
  return WithDetail(WithDetail(status, kRetryAfterMs, ms), kRefusalReason, reason);
}

}  // namespace canvass
