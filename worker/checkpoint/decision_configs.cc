#include "worker/checkpoint/decision_configs.h"

#include <array>

#include "absl/strings/ascii.h"
#include "common/base/json_fields.h"

namespace canvass {
namespace {

constexpr std::array kQuestionTypes = {"noul", "choice", "score"};

// A field that is absent or null has the value `only`.
void RequireSetting(const Json& object, std::string_view key, const Json& only,
                    JsonFields& fields) {
  fields.Check(Member(object, key).is_null() || Member(object, key) == only, key,
               only.dump() + ", which is all that Canvass reads");
}

double Temperature(const Json& object, std::string_view key, double otherwise, JsonFields& fields) {
  return Member(object, key).is_null() ? otherwise : fields.Number(object, key, 1e-6);
}

Json Temperatures(const Json& by_type, double otherwise, JsonFields& fields) {
  Json temperatures;
  for (const char* type : kQuestionTypes)
    temperatures[type] = Temperature(by_type, type, otherwise, fields);
  for (const auto& entry : by_type.items())
    fields.Check(temperatures.contains(entry.key()), "a temperature's type",
                 "noul, choice or score");
  return temperatures;
}

}  // namespace

// `noul_floor` is passed over, since it spoils calibration.
absl::StatusOr<Json> H2oFormat(const Json& serve_config) {
  JsonFields fields;
  const Json& prompt = Member(serve_config, "prompt");
  fields.Check(prompt.is_object(), "prompt", "an object");
  RequireSetting(prompt, "layout", "plain", fields);
  RequireSetting(prompt, "state_compact", true, fields);
  RequireSetting(prompt, "chat_template", true, fields);
  RequireSetting(prompt, "enable_thinking", false, fields);
  const Json& temperature = Member(serve_config, "temperature");
  Json format = {
      {"format", "h2o"},
      {"temperatures",
       temperature.is_object()
           ? Temperatures(temperature, 1, fields)
           : Temperatures({}, Temperature(serve_config, "temperature", 1, fields), fields)},
      {"codes", fields.List(serve_config, "labels")}};
  fields.Check(format["codes"].size() > 1 && std::ranges::all_of(format["codes"], &Json::is_string),
               "labels", "two or more strings");
  if (!Member(serve_config, "max_options").is_null())
    format["max_options"] = fields.Count(serve_config, "max_options", 2);
  if (!Member(prompt, "system").is_null())
    format["system"] = absl::StripAsciiWhitespace(fields.Text(prompt, "system"));
  if (!Member(prompt, "prefill").is_null()) format["reply"] = fields.Text(prompt, "prefill");
  if (!Member(prompt, "default_instructions").is_null())
    format["all"]["default_instructions"] = fields.Text(prompt, "default_instructions");
  CANVASS_RETURN_IF_ERROR(fields.status());
  return format;
}

absl::StatusOr<Json> DeciderFormat(const Json& decider_config) {
  JsonFields fields;
  const Json& layout = Member(decider_config, "layout");
  const bool chat = Member(decider_config, "chat_template") == true || layout == "chat";
  fields.Check(layout.is_null() || layout == (chat ? "chat" : "plain"), "layout",
               chat ? "chat" : "plain or chat");
  Json format = {{"format", chat ? "decider_chat" : "decider"},
                 {"temperatures",
                  Temperatures(Member(decider_config, "temperature_by_type"),
                               Temperature(decider_config, "temperature", 1, fields), fields)}};
  if (const Json& rule = Member(decider_config, "temperature_by_options"); !rule.is_null()) {
    const double intercept = fields.Number(rule, "a", -1e6);
    format["temperatures"] = {{"noul", intercept},
                              {"choice", intercept},
                              {"score", intercept},
                              {"by_log_options", fields.Number(rule, "b", -1e6)},
                              {"least", Temperature(rule, "min", 0.05, fields)}};
  }
  if (Member(decider_config, "neutralize_none") == false) format["neutral"] = nullptr;
  if (Member(decider_config, "isolated_levels") != true) format["level_question"] = nullptr;
  CANVASS_RETURN_IF_ERROR(fields.status());
  return format;
}

const Json& BaseLabsOverrides(const Json& config) {
  const Json& overrides = Member(config, "modeling_overrides");
  return overrides.is_null() ? Member(config, "baseten_modeling_overrides") : overrides;
}

absl::StatusOr<Json> BaseLabsFormat(const Json& config, const Json& readout) {
  JsonFields fields;
  const Json& overrides = BaseLabsOverrides(config);
  const Json& attention = Member(overrides, "attention");
  fields.Check(fields.Text(config, "model_type").starts_with("qwen3_5"), "model_type",
               "of Qwen3.5 in a Base Labs checkpoint");
  fields.Check(Member(overrides, "readout") == "slot_lm", "readout", "slot_lm");
  fields.Check(Member(attention, "full_attention") == "block_bidirectional", "full_attention",
               "block_bidirectional");
  RequireSetting(attention, "linear_attention", "causal", fields);
  Json format = {
      {"format", "base_labs"},
      {"temperatures", Temperatures({}, Temperature(readout, "temperature", 1, fields), fields)}};
  CANVASS_RETURN_IF_ERROR(fields.status());
  return format;
}

absl::StatusOr<Json> KevFormat(const TorchFile& head, bool is_adapter) {
  JsonFields fields;
  const auto queries = head.tensors.find("head.q.weight");
  if (queries == head.tensors.end() || queries->second.shape.size() != 2)
    return Invalid("it is not the pointer head of a Kev checkpoint, and no other is read");
  RequireSetting(head.scalars, "head_dim", queries->second.shape[0], fields);
  RequireSetting(head.scalars, "option_isolation", false, fields);
  RequireSetting(head.scalars, "special_embeddings", false, fields);
  if (is_adapter) {
    // One that was trained on rounded weights is meant to be applied without being merged.
    RequireSetting(head.scalars, "weights_dtype", "fp32", fields);
    fields.Text(head.scalars, "base");
  }
  Json format = {{"format", "kev"},
                 {"temperatures",
                  Temperatures({}, Temperature(head.scalars, "temperature", 1, fields), fields)}};
  CANVASS_RETURN_IF_ERROR(fields.status());
  return format;
}

}  // namespace canvass
