#include "scheduler/api/system_one.h"

#include <set>

#include "scheduler/api/faults.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

// A request wraps an option's description in this many objects.
constexpr int kEnvelopeDepth = 4;

const Json::object_t& Members(const Json& object) {
  return object.get_ref<const Json::object_t&>();
}

absl::Status Mistyped(std::string_view field, std::string_view expected, const Json& value) {
  if (value.is_null())
    return Fault("missing", {}, Invalid(field, " is missing; it must be ", expected));
  return Fault("wrong_type", {},
               Invalid(field, " must be ", expected, ", not a JSON ", value.type_name()));
}

// Leaves `content` unset for null.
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

absl::Status ParseYesNo(const Json& criteria, v1::YesNoQuestion& question) {
  if (criteria.is_null()) return absl::OkStatus();
  if (!criteria.is_object()) return Mistyped("criteria", "an object", criteria);
  for (const auto& [key, value] : Members(criteria)) {
    if (key != "true" && key != "false") {
      return Invalid(R"(criteria takes "true" and "false", not )", Quoted(key));
    }
    CANVASS_RETURN_IF_ERROR(
        ParseContent(value, "criteria." + key,
                     key == "true" ? *question.mutable_if_yes() : *question.mutable_if_no()));
  }
  return absl::OkStatus();
}

absl::Status ParseChoice(const Json& criteria, v1::ChoiceQuestion& question) {
  if (!criteria.is_object()) {
    return Mistyped("criteria", "an object of option names to descriptions or null", criteria);
  }
  for (const auto& [name, description] : Members(criteria)) {
    v1::ChoiceOption& option = *question.add_options();
    option.set_name(name);
    CANVASS_RETURN_IF_ERROR(
        ParseContent(description, "option " + Quoted(name), *option.mutable_description()));
  }
  return absl::OkStatus();
}

absl::Status ParseScore(const Json& criteria, v1::ScoreQuestion& question) {
  if (!criteria.is_array()) return Mistyped("criteria", "an array of levels", criteria);
  for (const Json& level : criteria) {
    const std::string field = absl::StrCat("level ", question.levels_size());
    CANVASS_RETURN_IF_ERROR(ParseContent(level, field, *question.add_levels()));
  }
  return absl::OkStatus();
}

absl::Status ParseQuestion(const Json& json, v1::Question& question) {
  if (!json.is_object()) return Mistyped("it", "an object", json);
  constexpr std::string_view kTypes = R"("noul", "choice" or "score")";
  if (!Member(json, "type").is_string())
    return At({"type"}, Mistyped("type", kTypes, Member(json, "type")));
  const auto type = Member(json, "type").get<std::string_view>();
  CANVASS_RETURN_IF_ERROR(
      At({type, "instructions"}, ParseContent(Member(json, "instructions"), "instructions",
                                              *question.mutable_instructions())));
  const Json& criteria = Member(json, "criteria");
  if (type == "noul")
    return At({type, "criteria"}, ParseYesNo(criteria, *question.mutable_yes_no()));
  if (type == "choice")
    return At({type, "criteria"}, ParseChoice(criteria, *question.mutable_choice()));
  if (type == "score")
    return At({type, "criteria"}, ParseScore(criteria, *question.mutable_score()));
  return Invalid("type must be ", kTypes, ", not ", Quoted(type));
}

absl::Status ParseQuestions(const Json& json, v1::AnswerRequest& request) {
  if (!json.is_object()) return Mistyped("questions", "an object of ids to questions", json);
  for (const auto& [id, value] : Members(json)) {
    v1::Question& question = *request.add_questions();
    question.set_id(id);
    CANVASS_RETURN_IF_ERROR(
        At({id}, Within("question " + Quoted(id), ParseQuestion(value, question))));
  }
  return absl::OkStatus();
}

absl::Status ParseOptions(const Json& json, v1::Options& options) {
  if (!json.is_object()) return Mistyped("x_options", "an object", json);
  for (const auto& [key, value] : Members(json)) {
    if (!value.is_string()) return Mistyped("x_options." + key, "a string", value);
    const auto name = value.get<std::string_view>();
    if (key == "strategy") {
      CANVASS_RETURN_IF_ERROR(SetStrategy(name, options));
    } else if (key == "consistency") {
      CANVASS_RETURN_IF_ERROR(SetConsistency(name, options));
    } else if (key == "priority") {
      if (name != "live" && name != "background")
        return Invalid("priority must be live or background, not ", Quoted(name));
      options.set_priority(name == "live" ? v1::PRIORITY_UNSPECIFIED : v1::PRIORITY_BACKGROUND);
    } else if (key != "layout") {
      return Invalid("x_options has the unknown field ", Quoted(key));
    } else if (name != "state_first") {
      return Invalid("layout ", Quoted(name), " is not available; only state_first is");
    }
  }
  return absl::OkStatus();
}

absl::Status ParseField(const std::string& key, const Json& value, v1::AnswerRequest& request) {
  if (key == "state") return ParseContent(value, key, *request.mutable_state());
  if (key == "questions") return ParseQuestions(value, request);
  if (key == "id" || key == "labels") return absl::OkStatus();
  if (key != "model" && key != "x_options") return Invalid("unknown field ", Quoted(key));
  if (value.is_null()) return absl::OkStatus();
  if (key == "x_options") return ParseOptions(value, *request.mutable_options());
  if (!value.is_string()) return Mistyped(key, "a string", value);
  request.set_model(value.get<std::string>());
  return absl::OkStatus();
}

Json FormatAnswer(const v1::Question& question, const v1::Answer& answer) {
  if (answer.has_yes_no()) return {{"type", "noul"}, {"noul", answer.yes_no().probability()}};
  Json probabilities = Json::object();
  if (answer.has_choice()) {
    for (const v1::OptionProbability& option : answer.choice().probabilities()) {
      AppendMember(probabilities, option.name(), option.probability());
    }
    return {{"type", "choice"},
            {"choice", answer.choice().choice()},
            {"confidence", answer.choice().confidence()},
            {"probabilities", probabilities}};
  }
  Json legend = Json::object();
  for (int i = 0; i < question.score().levels_size(); ++i) {
    const v1::Content& level = question.score().levels(i);
    legend[absl::StrCat(i)] =
        level.has_json() ? ParseJson(level.json()).value() : Json(level.text());
    probabilities[absl::StrCat(i)] = answer.score().probabilities(i);
  }
  return {{"type", "score"},
          {"score", answer.score().score()},
          {"confidence", answer.score().confidence()},
          {"legend", legend},
          {"probabilities", probabilities}};
}

Json FormatTrace(const v1::Trace& trace) {
  Json candidates = Json::array();
  for (const v1::Candidate& candidate : trace.candidates()) {
    candidates.push_back({{"strategy", StrategyName(candidate.strategy())},
                          {"predicted_ms", candidate.predicted_ms()}});
  }
  return {{"strategy", StrategyName(trace.strategy())},
          {"reason", trace.reason()},
          {"candidates", std::move(candidates)},
          {"worker", trace.worker()},
          {"cached_tokens", trace.cached_tokens()},
          {"predicted_ms", trace.predicted_ms()},
          {"queue_ms", trace.queue_ms()},
          {"compute_ms", trace.compute_ms()},
          {"attempts", trace.attempts()},
          {"request_id", trace.request_id()}};
}

}  // namespace

absl::Status SetStrategy(std::string_view name, v1::Options& options) {
  const std::optional<v1::Strategy> strategy = StrategyNamed(name);
  if (!strategy) {
    return Invalid("strategy must be auto, fork_kv, single_pass or diffusion_canvas, not ",
                   Quoted(name));
  }
  options.set_strategy(*strategy);
  return absl::OkStatus();
}

absl::Status SetConsistency(std::string_view name, v1::Options& options) {
  for (const auto& [known, level] :
       {std::pair{"exact", v1::CONSISTENCY_EXACT}, std::pair{"isolated", v1::CONSISTENCY_ISOLATED},
        std::pair{"joint", v1::CONSISTENCY_JOINT}}) {
    if (name != known) continue;
    options.set_consistency(level);
    return absl::OkStatus();
  }
  return Invalid("consistency must be exact, isolated or joint, not ", Quoted(name));
}

absl::StatusOr<Json> ParseSystemOneJson(std::string_view text) {
  absl::StatusOr<Json> json = ParseJson(text, kMaxJsonDepth + kEnvelopeDepth, kMaxRequestValues);
  CANVASS_RETURN_IF_ERROR(Fault("json_invalid", {}, json.status()));
  return json;
}

absl::StatusOr<v1::AnswerRequest> ReadSystemOneRequest(const Json& body) {
  if (!body.is_object())
    return Fault("wrong_type", {},
                 Invalid(R"(a request is an object with "state" and "questions")"));
  v1::AnswerRequest request;
  std::set<std::string_view> seen;
  for (const auto& [key, value] : Members(body)) {
    if (!seen.insert(key).second) return Invalid("field ", Quoted(key), " is repeated");
    CANVASS_RETURN_IF_ERROR(At({key}, ParseField(key, value, request)));
  }
  return request;
}

absl::StatusOr<v1::AnswerRequest> ParseSystemOneRequest(std::string_view text) {
  CANVASS_ASSIGN_OR_RETURN(const Json body, ParseSystemOneJson(text));
  return ReadSystemOneRequest(body);
}

std::string FormatSystemOneResponse(const v1::AnswerRequest& request,
                                    const v1::AnswerResponse& response) {
  Json answers = Json::object();
  for (int i = 0; i < response.answers_size(); ++i) {
    const v1::Answer& answer = response.answers(i);
    AppendMember(answers, answer.id(), FormatAnswer(request.questions(i), answer));
  }
  return Json{{"model", response.model()},
              {"answers", std::move(answers)},
              {"usage",
               {{"input_tokens", response.usage().input_tokens()},
                {"output_tokens", response.usage().output_tokens()}}},
              {"x_revision", response.revision()},
              {"x_trace", FormatTrace(response.trace())}}
      .dump();
}

}  // namespace canvass
