#include "scheduler/api/generate_json.h"

#include "scheduler/api/faults.h"
#include "scheduler/api/fields.h"
#include "scheduler/api/json_fields.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::Status ParseGenerateField(const std::string& key, const Json& value,
                                v1::GenerateRequest& request) {
  if (value.is_null()) return absl::OkStatus();
  if (key == "state") return ParseContent(value, key, *request.mutable_state());
  if (key == "json_schema") {
    request.mutable_json_schema();  // It is filled in once all fields are read.
    return value.is_object() || value.is_boolean() ? absl::OkStatus()
                                                   : Mistyped(key, "an object", value);
  }
  if (const auto* field = v1::BlockDiffusion::descriptor()->FindFieldByName(key))
    return SetField(*request.mutable_block_diffusion(), *field, value, key);
  const auto* field = v1::GenerateRequest::descriptor()->FindFieldByName(key);
  if (field == nullptr || key == "block_diffusion") return Invalid("unknown field ", Quoted(key));
  if (!field->is_repeated()) return SetField(request, *field, value, key);
  if (!value.is_array() && !(key == "stop" && value.is_string()))
    return Mistyped(key, key == "stop" ? "a string or an array of them" : "an array of token ids",
                    value);
  for (const Json& item : value)  // A lone string is a list of one.
    CANVASS_RETURN_IF_ERROR(SetField(request, *field, item, "each of " + key));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::GenerateRequest> ParseGenerateRequest(std::string_view text) {
  CANVASS_ASSIGN_OR_RETURN(const Json body, ParseSystemOneJson(text));
  if (!body.is_object())
    return Fault("wrong_type", {}, Invalid(R"(a request is an object with a "prompt")"));
  v1::GenerateRequest request;
  CANVASS_RETURN_IF_ERROR(ReadFields(body, [&](const std::string& key, const Json& value) {
    return ParseGenerateField(key, value, request);
  }));
  if (request.has_json_schema()) {
    // A huge integer in a schema must stay a number.
    CANVASS_ASSIGN_OR_RETURN(const Json exact,
                             ParseJson(text, INT_MAX, INT_MAX, HugeIntegers::kRounded));
    request.set_json_schema(Member(exact, "json_schema").dump());
  }
  return request;
}

std::string FormatGenerateResponse(const v1::GenerateResponse& response) {
  Json trace = {{"mode", response.trace().reason()}};
  trace.update(FormatTimings(response.trace()));
  Json json = {
      {"text", response.text()},
      {"finish_reason", response.finish_reason() == v1::FINISH_REASON_STOP ? "stop" : "length"},
      {"nfe", response.nfe()},
      {"tokens", std::vector(response.tokens().begin(), response.tokens().end())},
      {"seed", response.seed()},
      {"model", response.model()},
      {"revision", response.revision()},
      {"usage", FormatUsage(response.usage())},
      {"trace", std::move(trace)}};
  if (const v1::Speculation& counts = response.speculation(); response.has_speculation()) {
    json["speculation"] = {{"drafter", counts.drafter()},
                           {"proposed", counts.proposed()},
                           {"accepted", counts.accepted()},
                           {"refused_by_model", counts.refused_by_model()},
                           {"refused_by_grammar", counts.refused_by_grammar()},
                           {"forced", counts.forced()}};
  }
  return json.dump();
}

}  // namespace canvass
