#include "scheduler/api/open_ai.h"

#include <set>

#include "scheduler/api/faults.h"
#include "scheduler/api/json_fields.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

// A client that was written for the hosted service names this model, and gets the default.
constexpr std::string_view kHostedModel = "gpt-6-luna";

absl::Status RefuseUnknown(const Json& object, std::string_view what,
                           std::initializer_list<std::string_view> known) {
  if (!object.is_object()) return Mistyped(what, "an object", object);
  for (const auto& [key, value] : Members(object)) {
    if (std::ranges::count(known, key) == 0)
      return At({key}, Invalid(what, " has the unknown field ", Quoted(key)));
  }
  return absl::OkStatus();
}

// A string, or an array of parts. Texts alone are joined into a string, one part of JSON stands for
// itself, and any other mixture is an array.
absl::StatusOr<Json> ReadParts(const Json& content, std::string_view field) {
  if (content.is_string()) return content;
  if (!content.is_array()) return Mistyped(field, "a string or an array of parts", content);
  Json values = Json::array();
  std::string text;
  bool all_text = true;
  for (const Json& part : content) {
    const Json& type = Member(part, "type");
    if (type == "input_image") return Invalid("images are not supported");
    const Json& value = Member(part, type == "input_json" ? "data"
                                     : type == "refusal"  ? "refusal"
                                                          : "text");
    if (type == "input_json") {
      all_text = false;
    } else if (value.is_string() &&
               (type == "input_text" || type == "output_text" || type == "refusal")) {
      absl::StrAppend(&text, values.empty() ? "" : "\n", value.get<std::string_view>());
    } else {
      return Invalid("each part of ", field,
                     " must be input_text, output_text, refusal or input_json");
    }
    values.push_back(value);
  }
  if (all_text) return Json(text);
  return values.size() == 1 && values[0].is_structured() ? values[0] : values;
}

// One message from the user is the state. Any other conversation is shown as JSON.
absl::StatusOr<Json> ReadInput(const Json& input) {
  if (input.is_string()) return input;
  if (!input.is_array()) return Mistyped("input", "a string or an array of items", input);
  Json items = Json::array();
  for (const Json& item : input) {
    if (!item.is_object()) return Mistyped("each item of input", "an object", item);
    const bool is_message = item.contains("role") || Member(item, "type") == "message";
    if (!is_message && !item.contains("call_id"))
      return Invalid("each item of input must be a message, a tool's call or its output");
    Json& shown = items.emplace_back(is_message ? Json{{"role", Member(item, "role")}} : item);
    if (const char* key = is_message ? "content" : "output"; is_message || item.contains(key)) {
      CANVASS_ASSIGN_OR_RETURN(shown[key], ReadParts(Member(item, key), key));
    }
  }
  return items.size() == 1 && Member(items[0], "role") == "user" ? items[0]["content"] : items;
}

absl::Status ReadChoices(const Json& choices, v1::ChoiceQuestion& question) {
  if (!choices.is_array()) return Mistyped("choices", "an array", choices);
  const bool has_booleans = std::ranges::any_of(
      choices, [](const Json& choice) { return Member(choice, "value").is_boolean(); });
  for (const Json& choice : choices) {
    CANVASS_RETURN_IF_ERROR(RefuseUnknown(choice, "a choice", {"value", "description"}));
    const Json& value = Member(choice, "value");
    if (!value.is_string() && !value.is_boolean())
      return Mistyped("value", "a string or a boolean", value);
    // Beside a boolean, a string keeps its quotes, since true is not "true".
    v1::ChoiceOption& option = *question.add_options();
    option.set_name(has_booleans ? value.dump() : value.get<std::string>());
    CANVASS_RETURN_IF_ERROR(
        ParseContent(Member(choice, "description"), "description", *option.mutable_description()));
  }
  return absl::OkStatus();
}

absl::Status ReadLevelsOf(const Json& levels, v1::ScoreQuestion& question) {
  if (!levels.is_array()) return Mistyped("levels", "an array", levels);
  for (const Json& level : levels) {
    CANVASS_RETURN_IF_ERROR(RefuseUnknown(level, "a level", {"label", "description"}));
    const Json& label = Member(level, "label");
    const Json& description = Member(level, "description");
    if (!label.is_string()) return Mistyped("label", "a string", label);
    if (!description.is_null() && !description.is_string())
      return Mistyped("description", "a string", description);
    const std::string more = description.is_null() ? "" : description.get<std::string>();
    question.add_levels()->set_text(label.get<std::string>() + (more.empty() ? "" : ": ") + more);
  }
  return absl::OkStatus();
}

absl::Status ReadDecisionQuestion(const Json& json, v1::Question& question) {
  const Json& type = Member(json, "type");
  const char* own = type == "choice" ? "choices" : type == "score" ? "levels" : "type";
  CANVASS_RETURN_IF_ERROR(RefuseUnknown(json, "a question", {"type", "name", "instructions", own}));
  if (const Json& name = Member(json, "name"); !name.is_null() && !name.is_string())
    return At({"name"}, Mistyped("name", "a string", name));
  const absl::StatusOr<Json> instructions = ReadParts(Member(json, "instructions"), "instructions");
  CANVASS_RETURN_IF_ERROR(At({"instructions"}, instructions.status()));
  CANVASS_RETURN_IF_ERROR(
      ParseContent(*instructions, "instructions", *question.mutable_instructions()));
  if (type == "choice")
    return At({own}, ReadChoices(Member(json, own), *question.mutable_choice()));
  if (type == "score") return At({own}, ReadLevelsOf(Member(json, own), *question.mutable_score()));
  question.mutable_yes_no();
  if (type == "predicate") return absl::OkStatus();
  return At({"type"}, Invalid(R"(type must be "predicate", "choice" or "score")"));
}

Json FormatDecisionAnswer(const Json& question, const v1::Answer& answer) {
  Json json = {{"type", Member(question, "type")}, {"name", Member(question, "name")}};
  if (answer.has_yes_no()) json["probability"] = answer.yes_no().probability();
  for (int i = 0; i < answer.choice().probabilities_size(); ++i) {
    const v1::OptionProbability& option = answer.choice().probabilities(i);
    const Json& value = Member(Member(question, "choices")[i], "value");
    if (option.name() == answer.choice().choice()) json["choice"] = value;
    json["probabilities"].push_back({{"value", value}, {"probability", option.probability()}});
  }
  for (int i = 0; i < answer.score().probabilities_size(); ++i) {
    json["probabilities"].push_back({{"value", i},
                                     {"label", Member(Member(question, "levels")[i], "label")},
                                     {"probability", answer.score().probabilities(i)}});
  }
  if (answer.has_choice()) json["confidence"] = answer.choice().confidence();
  if (answer.has_score())
    json.update({{"score", answer.score().score()}, {"confidence", answer.score().confidence()}});
  if (answer.has_calibration())
    json["x_calibration"] = FormatAnswerCalibration(answer.calibration());
  return json;
}

}  // namespace

absl::StatusOr<OpenAiDecision> OpenAiDecision::Parse(std::string_view text) {
  CANVASS_ASSIGN_OR_RETURN(const Json body, ParseSystemOneJson(text));
  if (body.contains("state"))
    return At({"state"}, Invalid("this path takes OpenAI's format; send a state to /v1/systemone"));
  CANVASS_RETURN_IF_ERROR(
      RefuseUnknown(body, "the request",
                    {"model", "input", "questions", "x_options", "prompt_cache_key",
                     "prompt_cache_options", "safety_identifier"}));
  const absl::StatusOr<Json> state = ReadInput(Member(body, "input"));
  CANVASS_RETURN_IF_ERROR(At({"input"}, state.status()));
  IgnoredFields none;
  OpenAiDecision decision{.questions = Member(body, "questions")};
  CANVASS_ASSIGN_OR_RETURN(decision.request,
                           ReadSystemOneRequest({{"state", *state},
                                                 {"model", Member(body, "model")},
                                                 {"x_options", Member(body, "x_options")}},
                                                none));
  if (decision.request.model().starts_with(kHostedModel)) decision.request.clear_model();
  if (!decision.questions.is_array())
    return At({"questions"}, Mistyped("questions", "an array", decision.questions));
  std::set<std::string> ids;
  for (const Json& json : decision.questions) {
    const std::string index = absl::StrCat(decision.request.questions_size());
    const Json& name = Member(json, "name");
    std::string id = name.is_string() ? name.get<std::string>() : "";
    while (id.empty() || !ids.insert(id).second) id += "#" + index;
    v1::Question& question = *decision.request.add_questions();
    question.set_id(id);
    CANVASS_RETURN_IF_ERROR(At({"questions", index}, Within("question " + Quoted(id),
                                                            ReadDecisionQuestion(json, question))));
  }
  return decision;
}

std::string OpenAiDecision::Format() const {
  Json answers = Json::array();
  for (int i = 0; i < response.answers_size(); ++i)
    answers.push_back(FormatDecisionAnswer(questions[i], response.answers(i)));
  const int tokens = response.usage().input_tokens();
  const Json usage = {
      {"input_tokens", tokens},
      {"input_tokens_details",
       {{"cached_tokens", response.trace().cached_tokens()}, {"cache_write_tokens", 0}}},
      {"output_tokens", 0},
      {"output_tokens_details", {{"reasoning_tokens", 0}}},
      {"total_tokens", tokens}};
  return Json{{"model", response.model()}, {"answers", std::move(answers)}, {"usage", usage}}
      .dump();
}

}  // namespace canvass
