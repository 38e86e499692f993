// What the JSON forms of the public messages have in common.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "canvass/v1/canvass.pb.h"
#include "common/json.h"
#include "common/status.h"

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
absl::StatusOr<v1::Priority> ParsePriority(const Json& value, std::string_view field);
absl::StatusOr<std::string> ParseText(const Json& value, std::string_view field);
absl::StatusOr<bool> ParseFlag(const Json& value, std::string_view field);
absl::StatusOr<double> ParseNumber(const Json& value, std::string_view field);
absl::StatusOr<int32_t> ParseInteger(const Json& value, std::string_view field);
absl::StatusOr<uint64_t> ParseSeed(const Json& value, std::string_view field);

// Hands a parsed value to a message's setter.
template <typename Value, typename Message, typename Setter>
absl::Status Store(absl::StatusOr<Value> value, Message& message, Setter set) {
  if (!value.ok()) return value.status();
  (message.*set)(*std::move(value));
  return absl::OkStatus();
}

Json FormatUsage(const v1::Usage& usage);
// Where and when it ran, without the choice of strategy.
Json FormatTimings(const v1::Trace& trace);

}  // namespace canvass
