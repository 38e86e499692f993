// Marks on INVALID_ARGUMENT errors, by which HTTP gives them the shapes that System One has.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {

inline constexpr const char* kFaultType = "fault-type";
inline constexpr const char* kFaultPlace = "fault-place";  // JSON strings, each after a comma.
inline constexpr const char* kPlainFault = "plain";        // A type that has no place.

// `status`, with `path` before the place that it has.
inline absl::Status At(std::initializer_list<std::string_view> path, const absl::Status& status) {
  if (status.ok()) return status;
  std::string place;
  for (const std::string_view step : path) place += "," + JsonString(step.substr(0, 1000));
  return WithDetail(status, kFaultPlace, place + Detail(status, kFaultPlace));
}

// `type` is such as "missing" or "too_long".
inline absl::Status Fault(std::string_view type, std::initializer_list<std::string_view> path,
                          const absl::Status& status) {
  return At(path, WithDetail(status, kFaultType, type));
}

}  // namespace canvass
