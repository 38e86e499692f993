#include "scheduler/api/json_fields.h"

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
