#include "scheduler/api/generate_json.h"

#include "scheduler/api/faults.h"
#include "scheduler/api/json_fields.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::Status ParseTokens(const Json& value, std::string_view field,
                         google::protobuf::RepeatedField<int32_t>& tokens) {
  if (!value.is_array()) return Mistyped(field, "an array of token ids", value);
  for (const Json& item : value) {
    CANVASS_ASSIGN_OR_RETURN(*tokens.Add(), ParseInteger(item, absl::StrCat("each of ", field)));
  }
  return absl::OkStatus();
}

absl::Status ParseStops(const Json& value, v1::GenerateRequest& request) {
  if (!value.is_string() && !value.is_array())
    return Mistyped("stop", "a string or an array of them", value);
  for (const Json& item : value) {  // A lone string is a list of one.
    CANVASS_ASSIGN_OR_RETURN(*request.add_stop(), ParseText(item, "each of stop"));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Remasking> ParseRemasking(const Json& value) {
  CANVASS_ASSIGN_OR_RETURN(const std::string name, ParseText(value, "remasking"));
  if (name == "low_confidence") return v1::REMASKING_LOW_CONFIDENCE;
  if (name == "random") return v1::REMASKING_RANDOM;
  return Invalid("remasking must be low_confidence or random, not ", Quoted(name));
}

absl::Status ParseSchemaField(const std::string& key, const Json& value,
                              v1::GenerateRequest& request) {
  using Request = v1::GenerateRequest;
  if (key == "draft_tokens")
    return Store(ParseInteger(value, key), request, &Request::set_draft_tokens);
  if (key == "unmasked_drafts")
    return Store(ParseFlag(value, key), request, &Request::set_unmasked_drafts);
  if (key == "forced_text") return Store(ParseFlag(value, key), request, &Request::set_forced_text);
  if (key == "show_schema") return Store(ParseFlag(value, key), request, &Request::set_show_schema);
  if (key == "drafter") {
    CANVASS_ASSIGN_OR_RETURN(const std::string name, ParseText(value, key));
    return Store(DrafterNamed(name), request, &Request::set_drafter);
  }
  if (!value.is_object() && !value.is_boolean()) return Mistyped(key, "an object", value);
  request.mutable_json_schema();  // It is filled in once all fields are read.
  return absl::OkStatus();
}

absl::Status ParseBlockField(const std::string& key, const Json& value,
                             v1::BlockDiffusion& blocks) {
  using Blocks = v1::BlockDiffusion;
  if (key == "gen_length") return Store(ParseInteger(value, key), blocks, &Blocks::set_gen_length);
  if (key == "block_length")
    return Store(ParseInteger(value, key), blocks, &Blocks::set_block_length);
  if (key == "steps") return Store(ParseInteger(value, key), blocks, &Blocks::set_steps);
  if (key == "remasking") return Store(ParseRemasking(value), blocks, &Blocks::set_remasking);
  if (key == "mask_id") return Store(ParseInteger(value, key), blocks, &Blocks::set_mask_id);
  if (key == "threshold") return Store(ParseNumber(value, key), blocks, &Blocks::set_threshold);
  if (key == "shift_logits") return Store(ParseFlag(value, key), blocks, &Blocks::set_shift_logits);
  if (key == "neg_entropy") return Store(ParseFlag(value, key), blocks, &Blocks::set_neg_entropy);
  return Invalid("unknown field ", Quoted(key));
}

absl::Status ParseGenerateField(const std::string& key, const Json& value,
                                v1::GenerateRequest& request) {
  using Request = v1::GenerateRequest;
  if (value.is_null()) return absl::OkStatus();
  if (key == "model" || key == "prompt") {
    CANVASS_ASSIGN_OR_RETURN(*(key == "model" ? request.mutable_model() : request.mutable_prompt()),
                             ParseText(value, key));
    return absl::OkStatus();
  }
  if (key == "prompt_tokens") return ParseTokens(value, key, *request.mutable_prompt_tokens());
  if (key == "state") return ParseContent(value, key, *request.mutable_state());
  if (key == "raw") return Store(ParseFlag(value, key), request, &Request::set_raw);
  if (key == "max_new_tokens")
    return Store(ParseInteger(value, key), request, &Request::set_max_new_tokens);
  if (key == "temperature")
    return Store(ParseNumber(value, key), request, &Request::set_temperature);
  if (key == "seed") return Store(ParseSeed(value, key), request, &Request::set_seed);
  if (key == "stop") return ParseStops(value, request);
  if (key == "stop_tokens") return ParseTokens(value, key, *request.mutable_stop_tokens());
  if (key == "ignore_eos") return Store(ParseFlag(value, key), request, &Request::set_ignore_eos);
  if (key == "priority") return Store(ParsePriority(value, key), request, &Request::set_priority);
  for (const char* own : {"json_schema", "show_schema", "drafter", "draft_tokens",
                          "unmasked_drafts", "forced_text"}) {
    if (key == own) return ParseSchemaField(key, value, request);
  }
  return ParseBlockField(key, value, *request.mutable_block_diffusion());
}

}  // namespace

absl::StatusOr<v1::Drafter> DrafterNamed(std::string_view name) {
  constexpr std::array kNames = {"auto", "none", "ngram", "model", "self"};
  const auto* found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<v1::Drafter>(found - kNames.begin());
  return Invalid("drafter must be auto, none, ngram, model or self, not ", Quoted(name));
}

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
