#include "scheduler/service/http_routes.h"

#include <map>

#include "absl/time/clock.h"
#include "scheduler/api/faults.h"
#include "scheduler/api/generate_json.h"
#include "scheduler/api/system_one.h"
#include "scheduler/prompt/prompter.h"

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

HttpResponse Failure(const absl::Status& status, const HttpRequest& request) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return BadRequest(status);
    case absl::StatusCode::kDataLoss:
      return HttpError(400, status.message());
    case absl::StatusCode::kUnauthenticated:
      return TypedError(BearerKey(request.authorization).empty() ? 403 : 401,
                        "authentication_error", status);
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

absl::StatusOr<v1::AnswerRequest> ReadAnswerRequest(const HttpRequest& http,
                                                    IgnoredFields& ignored) {
  CANVASS_ASSIGN_OR_RETURN(const std::string body, http.read_body());
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, ParseSystemOneRequest(body, ignored));
  LetLastQuestionWin(request);
  return request;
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
  return Json{{"models", models}}.dump();
}

// A route whose reply is the JSON that `body` gives, or else its error.
HttpRoute Guarded(const char* method, const char* path, FrontDoor& door,
                  std::function<absl::StatusOr<std::string>(Call&, const HttpRequest&)> body) {
  return {method, path, [path, &door, body = std::move(body)](const HttpRequest& request) {
            HttpResponse response;
            const Caller caller{.request_id = request.id, .gone = request.gone};
            const absl::Status status =
                door.Serve(path, caller, request.authorization, [&](Call& call) {
                  CANVASS_ASSIGN_OR_RETURN(response.body, body(call, request));
                  return absl::OkStatus();
                });
            return status.ok() ? response : Failure(status, request);
          }};
}

}  // namespace

std::vector<HttpRoute> PublicRoutes(FrontDoor& door, Answerer& answerer,
                                    std::function<std::string()> metrics) {
  const auto answer = [&answerer](Call& call,
                                  const HttpRequest& http) -> absl::StatusOr<std::string> {
    IgnoredFields ignored;
    CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest request, ReadAnswerRequest(http, ignored));
    v1::AnswerResponse response;
    CANVASS_RETURN_IF_ERROR(answerer.Answer(call, request, response));
    return FormatSystemOneResponse(request, response, ignored);
  };
  const auto generate = [&answerer](Call& call,
                                    const HttpRequest& http) -> absl::StatusOr<std::string> {
    CANVASS_ASSIGN_OR_RETURN(const std::string body, http.read_body());
    CANVASS_ASSIGN_OR_RETURN(const v1::GenerateRequest request, ParseGenerateRequest(body));
    v1::GenerateResponse response;
    CANVASS_RETURN_IF_ERROR(answerer.Generate(call, request, response));
    return FormatGenerateResponse(response);
  };
  // The format needs a date for each model, and a model's files carry none.
  const std::string started = absl::FormatTime("%Y-%m-%d", absl::Now(), absl::UTCTimeZone());
  const auto list = [&answerer, started](Call& /*call*/, const HttpRequest& /*http*/) {
    v1::ListModelsResponse listed;
    answerer.ListModels(listed);
    return FormatModels(listed, started);
  };
  // Scrapes are not counted or logged, and go on while the server drains.
  const auto scrape = [&door, metrics = std::move(metrics)](const HttpRequest& request) {
    const absl::Status allowed = door.keys().Check(request.authorization).status();
    return allowed.ok() ? MetricsReply(metrics()) : Failure(allowed, request);
  };
  return {Guarded("POST", "/v1/systemone", door, answer),
          Guarded("POST", "/v1/generate", door, generate),
          Guarded("GET", "/v1/models", door, list),
          {"GET", "/metrics", scrape}};
}

}  // namespace canvass
