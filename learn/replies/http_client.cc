#include "learn/replies/http_client.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/net/http_request.h"

namespace canvass {
namespace {

Json ContentAsJson(const v1::Content& content) {
  if (content.has_json()) return ParseJson(content.json()).value_or(Json());
  return content.has_text() ? Json(content.text()) : Json();
}

Json QuestionAsJson(const v1::Question& question) {
  Json json = {{"type", question.has_yes_no()   ? "noul"
                        : question.has_choice() ? "choice"
                        : question.has_multi()  ? "multi"
                                                : "score"}};
  const auto add = [](Json& object, const char* key, Json value) {
    if (!value.is_null()) object[key] = std::move(value);
  };
  Json criteria;
  add(criteria, "true", ContentAsJson(question.yes_no().if_yes()));
  add(criteria, "false", ContentAsJson(question.yes_no().if_no()));
  for (const v1::ChoiceOption& option : question.choice().options())
    criteria[option.name()] = ContentAsJson(option.description());
  for (const v1::ChoiceOption& label : question.multi().labels())
    criteria[label.name()] = ContentAsJson(label.description());
  for (const v1::Content& level : question.score().levels())
    criteria.push_back(ContentAsJson(level));
  add(json, "instructions", ContentAsJson(question.instructions()));
  add(json, "criteria", std::move(criteria));
  return json;
}

absl::Status ReadHttpAnswer(const v1::Question& question, const Json& json, v1::Answer& answer) {
  double total = 0;
  bool fine = json.is_object();
  // An outcome that is left out has no probability.
  const auto probability = [&](const Json& value) {
    fine = fine && (value.is_null() || (value.is_number() && value >= 0 && value <= 1));
    const double number = fine && value.is_number() ? value.get<double>() : 0;
    total += number;
    return number;
  };
  const Json& each = Member(json, "probabilities");
  if (question.has_yes_no())
    answer.mutable_yes_no()->set_probability(probability(Member(json, "noul")));
  for (const v1::ChoiceOption& option : question.choice().options())
    answer.mutable_choice()->add_probabilities()->set_probability(
        probability(Member(each, option.name())));
  for (int level = 0; level < question.score().levels_size(); ++level)
    answer.mutable_score()->add_probabilities(probability(Member(each, absl::StrCat(level))));
  for (const v1::ChoiceOption& label : question.multi().labels()) {
    fine = fine && Member(each, label.name()).is_number();
    answer.mutable_multi()->add_labels()->mutable_yes_no()->set_probability(
        probability(Member(each, label.name())));
  }
  const bool sums_to_one = question.has_choice() || question.has_score();
  if (!fine || (sums_to_one && total == 0) ||
      (question.has_yes_no() && !Member(json, "noul").is_number()))
    return absl::DataLossError("the reply has no probabilities for question " +
                               Quoted(question.id()));
  if (total < 0.99 && sums_to_one) answer.set_label_mass(total);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SystemOneClient> SystemOneClient::Create(const std::string& url,
                                                        const ClientSettings& settings) {
  if (!url.starts_with("http://") && !url.starts_with("https://"))
    return Invalid("--url must start with http:// or https://");
  SystemOneClient client;
  client.url_ = absl::StrCat(absl::StripSuffix(absl::StripSuffix(url, "/"), "/v1/systemone"),
                             "/v1/systemone");
  CANVASS_ASSIGN_OR_RETURN(client.key_, settings.api_key_file.empty()
                                            ? settings.api_key
                                            : ReadFile(settings.api_key_file));
  absl::StripAsciiWhitespace(&client.key_);
  client.tls_ = settings.files;
  curl_global_init(CURL_GLOBAL_DEFAULT);
  return client;
}

absl::StatusOr<SystemOneClient::HttpReply> SystemOneClient::Post(const std::string& body) const {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  HttpRequest request(url_, key_, tls_.ca);
  request.Set(CURLOPT_HTTPHEADER, headers.get());
  request.Set(CURLOPT_POSTFIELDS, body.c_str());
  request.Set(CURLOPT_CONNECTTIMEOUT, 30L);
  request.Set(CURLOPT_MAXFILESIZE, long{kMaxWorkerMessageBytes});
  request.Set(CURLOPT_NOPROGRESS, 0L);
  request.Set(
      CURLOPT_XFERINFOFUNCTION, +[](void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
        return WaitForStop(std::chrono::milliseconds(0)) ? 1 : 0;
      });
  if (!tls_.cert.empty()) request.Set(CURLOPT_SSLCERT, tls_.cert.c_str());
  if (!tls_.key.empty()) request.Set(CURLOPT_SSLKEY, tls_.key.c_str());
  std::string text;
  const absl::Status status =
      request.Perform([&](std::string_view bytes) { return !text.append(bytes).empty(); });
  if (WaitForStop(std::chrono::milliseconds(0))) return absl::CancelledError("interrupted");
  if (!status.ok())
    return absl::UnavailableError(absl::StrCat("no answer from ", status.message()));
  return HttpReply{request.Code(), std::move(text), request.RetryAfterSeconds()};
}

absl::StatusOr<v1::AnswerResponse> SystemOneClient::Ask(const v1::AnswerRequest& request) const {
  constexpr int kMaxTries = 30;
  Json questions = Json::object();
  for (const v1::Question& question : request.questions())
    AppendMember(questions, question.id(), QuestionAsJson(question));
  const std::string body = Json{
      {"model", request.model()},
      {"state", ContentAsJson(request.state())},
      {"questions", questions}}.dump();

  CANVASS_ASSIGN_OR_RETURN(HttpReply reply, Post(body));
  for (int tries = 1;
       tries < kMaxTries && (reply.code == 429 || reply.code == 503 || reply.code == 529);
       ++tries) {
    if (WaitForStop(std::chrono::seconds(std::max(reply.retry_after_seconds, 1))))
      return absl::CancelledError("interrupted");
    CANVASS_ASSIGN_OR_RETURN(reply, Post(body));
  }
  if (reply.code != 200) {
    const bool own_fault = reply.code == 400 || reply.code == 413 || reply.code == 422;
    return absl::Status(
        own_fault ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kUnavailable,
        absl::StrCat(url_, " answered HTTP ", reply.code, ": ", Quoted(reply.body)));
  }
  const Json json = ParseJson(reply.body).value_or(Json());
  v1::AnswerResponse response;
  if (Member(json, "model").is_string())
    response.set_model(Member(json, "model").get<std::string>());
  if (Member(json, "x_revision").is_string())
    response.set_revision(Member(json, "x_revision").get<std::string>());
  for (const v1::Question& question : request.questions())
    CANVASS_RETURN_IF_ERROR(ReadHttpAnswer(question, Member(Member(json, "answers"), question.id()),
                                           *response.add_answers()));
  return response;
}

}  // namespace canvass
