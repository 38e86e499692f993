#include "scheduler/api/json_fields.h"

#include <cmath>
#include <limits>
#include <set>

#include "scheduler/api/faults.h"

namespace canvass {

absl::Status ReadFields(const Json& object,
                        absl::FunctionRef<absl::Status(const std::string&, const Json&)> read) {
  std::set<std::string_view> seen;
  for (const auto& [key, value] : Members(object)) {
    if (!seen.insert(key).second) return Invalid("field ", Quoted(key), " is repeated");
    CANVASS_RETURN_IF_ERROR(At({key}, read(key, value)));
  }
  return absl::OkStatus();
}

absl::Status Mistyped(std::string_view field, std::string_view expected, const Json& value) {
  if (value.is_null())
    return Fault("missing", {}, Invalid(field, " is missing; it must be ", expected));
  return Fault("wrong_type", {},
               Invalid(field, " must be ", expected, ", not a JSON ", value.type_name()));
}

absl::Status ParseContent(const Json& value, std::string_view field, v1::Content& content) {
  if (value.is_string()) {
    content.set_text(value.get<std::string>());
  } else if (value.is_structured()) {
    content.set_json(value.dump());
  } else if (!value.is_null()) {
    return Mistyped(field, "a string, object or array", value);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Priority> ParsePriority(const Json& value, std::string_view field) {
  CANVASS_ASSIGN_OR_RETURN(const std::string name, ParseText(value, field));
  if (name == "live") return v1::PRIORITY_UNSPECIFIED;
  if (name == "background") return v1::PRIORITY_BACKGROUND;
  return Invalid("priority must be live or background, not ", Quoted(name));
}

absl::StatusOr<std::string> ParseText(const Json& value, std::string_view field) {
  if (!value.is_string()) return Mistyped(field, "a string", value);
  return value.get<std::string>();
}

absl::StatusOr<bool> ParseFlag(const Json& value, std::string_view field) {
  if (!value.is_boolean()) return Mistyped(field, "true or false", value);
  return value.get<bool>();
}

absl::StatusOr<double> ParseNumber(const Json& value, std::string_view field) {
  if (!value.is_number()) return Mistyped(field, "a number", value);
  return value.get<double>();
}

absl::StatusOr<int32_t> ParseInteger(const Json& value, std::string_view field) {
  if (!value.is_number()) return Mistyped(field, "an integer", value);
  const auto number = value.get<double>();
  if (std::abs(number) > std::numeric_limits<int32_t>::max() || number != std::floor(number))
    return Invalid(field, " must be an integer of up to 31 bits, not ", value.dump());
  return static_cast<int32_t>(number);
}

absl::StatusOr<uint64_t> ParseSeed(const Json& value, std::string_view field) {
  if (!value.is_number()) return Mistyped(field, "an integer", value);
  if (!value.is_number_integer() || (!value.is_number_unsigned() && value < 0))
    return Invalid(field, " must be an integer from 0 up, of up to 64 bits, not ", value.dump());
  return value.get<uint64_t>();
}

Json FormatUsage(const v1::Usage& usage) {
  return {{"input_tokens", usage.input_tokens()}, {"output_tokens", usage.output_tokens()}};
}

Json FormatTimings(const v1::Trace& trace) {
  return {{"worker", trace.worker()},
          {"cached_tokens", trace.cached_tokens()},
          {"predicted_ms", trace.predicted_ms()},
          {"queue_ms", trace.queue_ms()},
          {"compute_ms", trace.compute_ms()},
          {"attempts", trace.attempts()},
          {"request_id", trace.request_id()}};
}

}  // namespace canvass
