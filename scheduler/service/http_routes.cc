#include "scheduler/service/http_routes.h"

#include <map>

#include "absl/time/clock.h"
#include "scheduler/api/generate_json.h"
#include "scheduler/api/open_ai.h"
#include "scheduler/api/system_one.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

constexpr std::pair<std::string_view, std::string_view> kOpenApiDocument[] = {
#include "openapi.inc"
};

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

// TypeSafe's SDK reads "models", and OpenAI's reads "data". Both need a date, which a model's files
// do not carry.
std::string FormatModels(const v1::ListModelsResponse& listed, absl::Time started) {
  const std::string date = absl::FormatTime("%Y-%m-%d", started, absl::UTCTimeZone());
  Json models = Json::array();
  Json data = Json::array();
  const auto add = [&](const std::string& name, const std::string& description) {
    models.push_back({{"name", name}, {"description", description}, {"release_date", date}});
    data.push_back({{"id", name},
                    {"object", "model"},
                    {"created", absl::ToUnixSeconds(started)},
                    {"owned_by", "canvass"}});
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
  Json json = {{"models", models}, {"object", "list"}, {"data", data}};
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

struct HttpBatch {
  v1::AnswerRequest asked;  // All but the states.
  v1::AnswerBatchRequest request;
  v1::AnswerBatchResponse response;
  IgnoredFields ignored;

  std::string Format() const {
    std::string results;
    for (const v1::StateResult& result : response.results()) {
      const auto code = static_cast<absl::StatusCode>(result.error().code());
      absl::StrAppend(
          &results, results.empty() ? "" : ",",
          result.has_response()
              ? FormatSystemOneResponse(asked, result.response(), {})
              : absl::StrCat(R"({"error":{"code":")", absl::StatusCodeToString(code),
                             R"(","message":)", JsonString(result.error().message()), "}}"));
    }
    return absl::StrCat(R"({"results":[)", results, "]",
                        ignored.empty() ? "" : R"(,"x_ignored_fields":)" + Json(ignored).dump(),
                        "}");
  }
};

absl::Status AnswerMany(Answerer& answerer, Call& call, const std::string& body,
                        std::function<std::string()>& format) {
  const auto batch = std::make_shared<HttpBatch>();
  CANVASS_ASSIGN_OR_RETURN(batch->asked, ParseSystemOneBatch(body, batch->ignored, batch->request));
  LetLastQuestionWin(batch->asked);
  CANVASS_RETURN_IF_ERROR(answerer.AddQuestionsOfSet(call, batch->asked));
  batch->request.set_model(batch->asked.model());
  *batch->request.mutable_questions() = batch->asked.questions();
  *batch->request.mutable_options() = batch->asked.options();
  // Each state's reply repeats the levels of the scores, as its legend.
  int64_t legend_bytes = 0;
  for (const v1::Question& question : batch->asked.questions())
    legend_bytes +=
        static_cast<int64_t>(question.score().ByteSizeLong()) * batch->request.states_size();
  if (legend_bytes > kMaxReplyNameBytes)
    return Invalid("the reply would hold ", legend_bytes, " bytes of legends; send fewer states");
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(3 * legend_bytes));
  format = [batch] { return batch->Format(); };
  return answerer.AnswerBatch(call, batch->request, batch->response);
}

absl::Status CountRequestTokens(const Answerer& answerer, Call& call, const std::string& body,
                                std::function<std::string()>& format) {
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, ParseSystemOneRequest(body, ignored));
  LetLastQuestionWin(request);
  v1::CountTokensResponse count;
  CANVASS_RETURN_IF_ERROR(answerer.CountTokens(call, request, count));
  format = [count] { return FormatTokenCount(count); };
  return absl::OkStatus();
}

absl::Status Decide(Answerer& answerer, Call& call, const std::string& body,
                    std::function<std::string()>& format) {
  CANVASS_ASSIGN_OR_RETURN(OpenAiDecision parsed, OpenAiDecision::Parse(body));
  const auto decision = std::make_shared<OpenAiDecision>(std::move(parsed));
  format = [decision] { return decision->Format(); };
  return answerer.Answer(call, decision->request, decision->response);
}

}  // namespace

HttpRoute JsonRoute(const char* method, const char* path, FrontDoor& door,
                    const JsonHandler& handle, HttpFailure failure) {
  return {
      method, path, [path, &door, handle, failure](const std::shared_ptr<HttpCall>& http) {
        const auto format = std::make_shared<std::function<std::string()>>();
        door.Serve(
            path, http,
            [format, handle](Call& call, const std::string& body) {
              CANVASS_RETURN_IF_ERROR(call.TakeMemory(JsonMemory(body)));
              return handle(call, body, *format);
            },
            [http, format, failure](const absl::Status& status) {
              http->Reply(status.ok() ? HttpResponse{.body = (*format)()} : failure(status, *http));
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
  const auto list = [&answerer, started = absl::Now()](Call& call, const std::string& /*body*/,
                                                       auto& format) {
    v1::ListModelsResponse listed;
    CANVASS_RETURN_IF_ERROR(answerer.ListModels(call, {}, listed));
    format = [listed, started] { return FormatModels(listed, started); };
    return absl::OkStatus();
  };
  // Scrapes are not counted or logged, and go on while the server drains.
  const auto scrape =
      [&door, open = MetricsRoute(std::move(metrics))](const std::shared_ptr<HttpCall>& http) {
        const absl::Status allowed = door.keys().Check(http->authorization).status();
        allowed.ok() ? open.handle(http) : http->Reply(SystemOneFailure(allowed, *http));
      };
  return {
      JsonRoute("POST", "/v1/systemone", door, answer),
      JsonRoute("POST", "/v1/batch", door, std::bind_front(AnswerMany, std::ref(answerer))),
      JsonRoute("POST", "/v1/count_tokens", door,
                std::bind_front(CountRequestTokens, std::ref(answerer))),
      JsonRoute("POST", "/v1/decisions", door, std::bind_front(Decide, std::ref(answerer)),
                OpenAiFailure),
      {"GET", "/openapi.json",
       [](const auto& http) { http->Reply({.body = std::string(kOpenApiDocument[0].second)}); }},
      JsonRoute("POST", "/v1/generate", door, generate),
      JsonRoute("GET", "/v1/models", door, list),
      {"GET", "/metrics", scrape}};
}

}  // namespace canvass
