#include "scheduler/api/system_one.h"

#include "scheduler/api/faults.h"
#include "scheduler/api/fields.h"
#include "scheduler/api/json_fields.h"
#include "scheduler/prompt/content.h"

namespace canvass {
namespace {

// A request wraps an option's description in this many objects.
constexpr int kEnvelopeDepth = 4;
// A longer id is not repeated for each ignored field of its question.
constexpr size_t kMaxIdBytesShown = 200;

constexpr auto kRequestFields = std::to_array<KnownField>({{"state", "input text context"},
                                                           {"questions"},
                                                           {"model", "model_name model_id"},
                                                           {"x_set", "set question_set"},
                                                           {"x_options", "options"}});
constexpr auto kQuestionFields = std::to_array<KnownField>(
    {{"type", "kind"},
     {"instructions", "question prompt query text description task"},
     {"criteria", "criterion options choices levels labels legend scale rubric true false"},
     {"threshold"},
     {"min", "minimum min_labels"},
     {"max", "maximum max_labels"},
     {"objective"}});
constexpr size_t kCommonQuestionFields = 3;  // The rest are of multi questions alone.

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

absl::Status ParseNamed(const Json& criteria,
                        google::protobuf::RepeatedPtrField<v1::ChoiceOption>& options) {
  if (!criteria.is_object()) {
    return Mistyped("criteria", "an object of option names to descriptions or null", criteria);
  }
  for (const auto& [name, description] : Members(criteria)) {
    v1::ChoiceOption& option = *options.Add();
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

absl::Status ParseMulti(const Json& json, v1::MultiQuestion& question) {
  for (const char* key : {"objective", "exclusive", "fallback"}) {
    if (!Member(json, key).is_null() && Member(json, key) != "threshold")
      return Invalid(key, " is not supported; labels are selected by threshold, min and max");
  }
  for (const char* key : {"threshold", "min", "max"}) {
    if (Member(json, key).is_null()) continue;
    CANVASS_RETURN_IF_ERROR(
        At({key}, SetField(question, *v1::MultiQuestion::descriptor()->FindFieldByName(key),
                           Member(json, key), key)));
  }
  return At({"criteria"}, ParseNamed(Member(json, "criteria"), *question.mutable_labels()));
}

absl::Status ParseQuestion(const Json& json, v1::Question& question, IgnoredFields& ignored) {
  if (!json.is_object()) return Mistyped("it", "an object", json);
  const bool multi = Member(json, "type") == "multi";
  CANVASS_RETURN_IF_ERROR(CheckUnknownFields(
      json,
      std::span(kQuestionFields).first(multi ? kQuestionFields.size() : kCommonQuestionFields),
      absl::StrCat("questions.", question.id().size() <= kMaxIdBytesShown ? question.id() : "…",
                   "."),
      ignored));
  constexpr std::string_view kTypes = R"("noul", "choice", "score" or "multi")";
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
    return At({type, "criteria"},
              ParseNamed(criteria, *question.mutable_choice()->mutable_options()));
  if (type == "score")
    return At({type, "criteria"}, ParseScore(criteria, *question.mutable_score()));
  if (multi) return At({type}, ParseMulti(json, *question.mutable_multi()));
  if (type == "box") return Invalid("images are not supported, and so neither is the type \"box\"");
  return Invalid("type must be ", kTypes, ", not ", Quoted(type));
}

absl::Status ParseQuestions(const Json& json, v1::AnswerRequest& request, IgnoredFields& ignored) {
  if (!json.is_object()) return Mistyped("questions", "an object of ids to questions", json);
  for (const auto& [id, value] : Members(json)) {
    v1::Question& question = *request.add_questions();
    question.set_id(id);
    CANVASS_RETURN_IF_ERROR(
        At({id}, Within("question " + Quoted(id), ParseQuestion(value, question, ignored))));
  }
  return absl::OkStatus();
}

absl::Status ParseOptions(const Json& json, v1::Options& options) {
  if (!json.is_object()) return Mistyped("x_options", "an object", json);
  for (const auto& [key, value] : Members(json))
    CANVASS_RETURN_IF_ERROR(SetOption(options, key, value));
  return absl::OkStatus();
}

absl::Status ParseField(const std::string& key, const Json& value, v1::AnswerRequest& request,
                        IgnoredFields& ignored) {
  if (key == "state") return ParseContent(value, key, *request.mutable_state());
  if (key == "questions") return ParseQuestions(value, request, ignored);
  if ((key != "model" && key != "x_options" && key != "x_set") || value.is_null())
    return absl::OkStatus();
  if (key == "x_set")
    return SetField(*request.mutable_options(), *v1::Options::descriptor()->FindFieldByName("set"),
                    value, key);
  if (key == "x_options") return ParseOptions(value, *request.mutable_options());
  return SetField(request, *v1::AnswerRequest::descriptor()->FindFieldByName(key), value, key);
}

Json FormatMultiAnswer(const v1::MultiAnswer& answer) {
  Json probabilities = Json::object();
  Json calibrations = Json::object();
  for (const v1::Answer& label : answer.labels()) {
    AppendMember(probabilities, label.id(), label.yes_no().probability());
    if (label.has_calibration())
      AppendMember(calibrations, label.id(), FormatAnswerCalibration(label.calibration()));
  }
  Json json = {
      {"type", "multi"},
      {"selected", std::vector<std::string>(answer.selected().begin(), answer.selected().end())},
      {"set_confidence", answer.set_confidence()},
      {"threshold", answer.threshold()},
      {"probabilities", std::move(probabilities)}};
  if (!calibrations.empty()) json["x_label_calibrations"] = std::move(calibrations);
  return json;
}

Json FormatAnswer(const v1::Question& question, const v1::Answer& answer) {
  if (answer.has_multi()) return FormatMultiAnswer(answer.multi());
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
                          {"consistency", ConsistencyName(candidate.consistency())},
                          {"predicted_ms", candidate.predicted_ms()},
                          {"error", candidate.error()}});
  }
  Json json = {{"strategy", StrategyName(trace.strategy())},
               {"consistency", ConsistencyName(trace.consistency())},
               {"reason", trace.reason()},
               {"candidates", std::move(candidates)}};
  if (!trace.calibration().empty()) json["calibration"] = trace.calibration();
  if (const v1::ProbeTrace& probe = trace.probe(); trace.has_probe()) {
    json["probe"] = {{"probed", probe.probed()},
                     {"escalated", probe.escalated()},
                     {"saved_tokens", probe.saved_tokens()}};
  }
  json.update(FormatTimings(trace));
  return json;
}

}  // namespace

Json FormatAnswerCalibration(const v1::AnswerCalibration& calibration) {
  Json json = {{"method", calibration.method()}};
  if (const auto& set = calibration.prediction_set(); !set.empty())
    json["prediction_set"] = std::vector<std::string>(set.begin(), set.end());
  if (calibration.has_abstain()) json["abstain"] = calibration.abstain();
  if (!calibration.reason().empty()) json["reason"] = calibration.reason();
  if (!calibration.near_miss().empty()) json["near_miss"] = calibration.near_miss();
  if (calibration.has_threshold()) {
    json["threshold"] = calibration.threshold();
    json["meets_threshold"] = calibration.meets_threshold();
  }
  return json;
}

absl::StatusOr<Json> ParseSystemOneJson(std::string_view text) {
  absl::StatusOr<Json> json = ParseJson(text, kMaxJsonDepth + kEnvelopeDepth, kMaxRequestValues);
  CANVASS_RETURN_IF_ERROR(Fault("json_invalid", {}, json.status()));
  return json;
}

absl::StatusOr<v1::AnswerRequest> ReadSystemOneRequest(const Json& body, IgnoredFields& ignored) {
  if (!body.is_object())
    return Fault("wrong_type", {},
                 Invalid(R"(a request is an object with "state" and "questions")"));
  CANVASS_RETURN_IF_ERROR(CheckUnknownFields(body, kRequestFields, "", ignored));
  std::erase_if(ignored, [](const std::string& name) { return name == "id" || name == "labels"; });
  v1::AnswerRequest request;
  CANVASS_RETURN_IF_ERROR(ReadFields(body, [&](const std::string& key, const Json& value) {
    return ParseField(key, value, request, ignored);
  }));
  return request;
}

absl::StatusOr<v1::AnswerRequest> ParseSystemOneRequest(std::string_view text,
                                                        IgnoredFields& ignored) {
  CANVASS_ASSIGN_OR_RETURN(const Json body, ParseSystemOneJson(text));
  return ReadSystemOneRequest(body, ignored);
}

std::string FormatSystemOneResponse(const v1::AnswerRequest& request,
                                    const v1::AnswerResponse& response,
                                    const IgnoredFields& ignored) {
  Json answers = Json::object();
  for (int i = 0; i < response.answers_size(); ++i) {
    const v1::Answer& answer = response.answers(i);
    Json& json = AppendMember(answers, answer.id(), FormatAnswer(request.questions(i), answer));
    if (answer.has_standard_error()) json["x_standard_error"] = answer.standard_error();
    if (answer.has_disagreement()) json["x_disagreement"] = answer.disagreement();
    if (answer.has_label_mass()) json["x_label_mass"] = answer.label_mass();
    if (answer.has_calibration())
      json["x_calibration"] = FormatAnswerCalibration(answer.calibration());
  }
  Json json = {{"model", response.model()},
               {"answers", std::move(answers)},
               {"usage", FormatUsage(response.usage())},
               {"x_revision", response.revision()},
               {"x_trace", FormatTrace(response.trace())}};
  if (!response.set_digest().empty())
    json["x_set"] = {{"name", response.set()}, {"digest", response.set_digest()}};
  if (!ignored.empty()) json["x_ignored_fields"] = ignored;
  return json.dump();
}

absl::StatusOr<v1::AnswerRequest> ParseSystemOneBatch(std::string_view text, IgnoredFields& ignored,
                                                      v1::AnswerBatchRequest& batch) {
  CANVASS_ASSIGN_OR_RETURN(Json body, ParseSystemOneJson(text));
  const Json& states = Member(body, "states");
  if (!states.is_array()) return At({"states"}, Mistyped("states", "an array", states));
  if (body.contains("state")) return Invalid("a batch has states, and no state");
  for (const Json& state : states) {
    const std::string index = absl::StrCat(batch.states_size());
    CANVASS_RETURN_IF_ERROR(
        At({"states", index}, ParseContent(state, "state " + index, *batch.add_states())));
  }
  body.erase("states");
  return ReadSystemOneRequest(body, ignored);
}

std::string FormatTokenCount(const v1::CountTokensResponse& count) {
  return Json{{"model", count.model()},
              {"input_tokens", count.input_tokens()},
              {"state_tokens", count.state_tokens()},
              {"longest_prompt_tokens", count.longest_prompt_tokens()},
              {"max_tokens", count.max_tokens()},
              {"max_request_tokens", count.max_request_tokens()}}
      .dump();
}

}  // namespace canvass
