#include "scheduler/service/http_routes.h"

#include <map>

#include "absl/time/clock.h"
#include "scheduler/api/faults.h"
#include "scheduler/api/generate_json.h"
#include "scheduler/api/system_one.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

HttpResponse TypedError(int code, std::string_view type, const absl::Status& status) {
  return {code, absl::StrCat(R"({"detail":{"error_type":")", type, R"(","message":)",
                             JsonString(status.message()), "}}")};
}

HttpResponse BadRequest(const absl::Status& status) {
  if (!Detail(status, kTooManyTokens).empty())
    return TypedError(400, "max_tokens_exceeded", status);
  const std::string type = Detail(status, kFaultType);
  if (type.empty()) return TypedError(400, "api_usage_error", status);
  if (type == kPlainFault) return HttpError(400, status.message());
  return {422, absl::StrCat(R"({"detail":[{"type":")", type, R"(","loc":["body")",
                            Detail(status, kFaultPlace), R"(],"msg":)",
                            JsonString(status.message()), "}]}")};
}

HttpResponse Failure(const absl::Status& status, const HttpCall& request) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return BadRequest(status);
    case absl::StatusCode::kDataLoss:
      return HttpError(400, status.message());
    case absl::StatusCode::kUnauthenticated:
      return TypedError(BearerKey(request.authorization).empty() ? 403 : 401,
                        "authentication_error", status);
    case absl::StatusCode::kPermissionDenied:
      return TypedError(403, "permission_error", status);
    case absl::StatusCode::kOutOfRange:
      return HttpError(413, status.message());
    case absl::StatusCode::kUnimplemented:
      return HttpError(415, status.message());
    case absl::StatusCode::kResourceExhausted: {
      HttpResponse response = TypedError(429, "overloaded_error", status);
      const int ms = RetryAfterMs(status);
      response.headers = {{kRetryAfterMs, absl::StrCat(ms)},
                          {"Retry-After", absl::StrCat((ms + 999) / 1000)}};
      return response;
    }
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kCancelled:  // If anyone is there to read this, the server is stopping.
      return TypedError(503, "unavailable_error", status);
    default:
      return TypedError(500, "internal_error", status);
  }
}

// As in the hosted service, and unlike a file, where a repeat is more likely a slip.
void LetLastQuestionWin(v1::AnswerRequest& request) {
  std::map<std::string, int> places;
  auto& questions = *request.mutable_questions();
  for (int i = 0; i < questions.size(); ++i) {
    questions.SwapElements(i, places.emplace(questions[i].id(), places.size()).first->second);
  }
  const int kept = static_cast<int>(places.size());
  questions.DeleteSubrange(kept, questions.size() - kept);
}

std::string FormatModels(const v1::ListModelsResponse& listed, const std::string& date) {
  Json models = Json::array();
  const auto add = [&](const std::string& name, const std::string& description) {
    models.push_back({{"name", name}, {"description", description}, {"release_date", date}});
  };
  bool has_default = listed.models().empty();
  for (const v1::Model& model : listed.models()) {
    add(model.name(), absl::StrCat(model.model_type(), " in ", model.dtype(), ", up to ",
                                   model.max_tokens(), " tokens"));
    for (const std::string& alias : model.aliases()) {
      add(alias, "Stands for " + model.name());
      has_default = has_default || alias == kDefaultAlias;
    }
  }
  if (!has_default) add(kDefaultAlias, "Stands for " + listed.models(0).name());
  Json json = {{"models", models}};
  for (const v1::QuestionSet& set : listed.sets()) {
    Json questions = Json::object();
    for (const v1::Question& question : set.questions())
      AppendMember(questions, question.id(), {{"instructions", question.instructions().text()}});
    json["x_sets"].push_back(
        {{"name", set.name()},
         {"digest", set.digest()},
         {"model", set.model()},
         {"questions", std::move(questions)},
         {"state_fields",
          std::vector<std::string>(set.state_fields().begin(), set.state_fields().end())}});
  }
  return json.dump();
}

}  // namespace

HttpRoute JsonRoute(const char* method, const char* path, FrontDoor& door,
                    const JsonHandler& handle) {
  return {
      method, path, [path, &door, handle](const std::shared_ptr<HttpCall>& http) {
        const auto format = std::make_shared<std::function<std::string()>>();
        door.Serve(
            path, http,
            [format, handle](Call& call, const std::string& body) {
              CANVASS_RETURN_IF_ERROR(call.TakeMemory(JsonMemory(body)));
              return handle(call, body, *format);
            },
            [http, format](const absl::Status& status) {
              http->Reply(status.ok() ? HttpResponse{.body = (*format)()} : Failure(status, *http));
            });
      }};
}

std::vector<HttpRoute> PublicRoutes(FrontDoor& door, Answerer& answerer,
                                    std::function<std::string()> metrics) {
  const auto answer = [&answerer](Call& call, const std::string& body,
                                  auto& format) -> absl::Status {
    IgnoredFields ignored;
    const auto messages = std::make_shared<std::pair<v1::AnswerRequest, v1::AnswerResponse>>();
    CANVASS_ASSIGN_OR_RETURN(messages->first, ParseSystemOneRequest(body, ignored));
    LetLastQuestionWin(messages->first);
    CANVASS_RETURN_IF_ERROR(answerer.AddQuestionsOfSet(call, messages->first));
    format = [messages, ignored] {
      return FormatSystemOneResponse(messages->first, messages->second, ignored);
    };
    return answerer.Answer(call, messages->first, messages->second);
  };
  const auto generate = [&answerer](Call& call, const std::string& body,
                                    auto& format) -> absl::Status {
    CANVASS_ASSIGN_OR_RETURN(const v1::GenerateRequest request, ParseGenerateRequest(body));
    const auto response = std::make_shared<v1::GenerateResponse>();
    format = [response] { return FormatGenerateResponse(*response); };
    return answerer.Generate(call, request, *response);
  };
  // The format needs a date for each model, and a model's files carry none.
  const std::string started = absl::FormatTime("%Y-%m-%d", absl::Now(), absl::UTCTimeZone());
  const auto list = [&answerer, started](Call& call, const std::string& /*body*/, auto& format) {
    v1::ListModelsResponse listed;
    CANVASS_RETURN_IF_ERROR(answerer.ListModels(call, {}, listed));
    format = [listed, started] { return FormatModels(listed, started); };
    return absl::OkStatus();
  };
  // Scrapes are not counted or logged, and go on while the server drains.
  const auto scrape =
      [&door, open = MetricsRoute(std::move(metrics))](const std::shared_ptr<HttpCall>& http) {
        const absl::Status allowed = door.keys().Check(http->authorization).status();
        allowed.ok() ? open.handle(http) : http->Reply(Failure(allowed, *http));
      };
  return {JsonRoute("POST", "/v1/systemone", door, answer),
          JsonRoute("POST", "/v1/generate", door, generate),
          JsonRoute("GET", "/v1/models", door, list),
          {"GET", "/metrics", scrape}};
}

}  // namespace canvass
