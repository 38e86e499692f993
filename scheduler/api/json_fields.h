// What the JSON forms of the public messages have in common.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "canvass/v1/canvass.pb.h"
#include "common/base/json.h"
#include "common/base/status.h"

namespace canvass {

inline const Json::object_t& Members(const Json& object) {
  return object.get_ref<const Json::object_t&>();
}

// Calls `read` on each field of a request, and refuses a repeated one.
absl::Status ReadFields(const Json& object,
                        absl::FunctionRef<absl::Status(const std::string&, const Json&)> read);

absl::Status Mistyped(std::string_view field, std::string_view expected, const Json& value);

// Leaves `content` unset for null.
absl::Status ParseContent(const Json& value, std::string_view field, v1::Content& content);

Json FormatUsage(const v1::Usage& usage);
// Where and when it ran, without the choice of strategy.
Json FormatTimings(const v1::Trace& trace);

}  // namespace canvass
