#include "scheduler/playground/playground.h"

#include <initializer_list>

#include "common/base/status.h"
#include "common/cost/choice.h"
#include "common/cost/profile.h"
#include "scheduler/api/system_one.h"
#include "scheduler/service/http_routes.h"

namespace canvass {
namespace {

struct WebFile {
  std::string_view name;
  std::string_view text;
};

// The browser itself then refuses outside requests, and any script that is not one of our files.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const char* ContentTypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

HttpRoute FileRoute(const WebFile& file) {
  return {"GET", file.name == "index.html" ? "/" : absl::StrCat("/playground/", file.name),
          [file](const std::shared_ptr<HttpCall>& call) {
            call->Reply({.body = std::string(file.text),
                         .content_type = ContentTypeOf(file.name),
                         .headers = {{"Content-Security-Policy", kContentPolicy},
                                     {"X-Content-Type-Options", "nosniff"},
                                     {"Cache-Control", "no-cache"}}});
          }};
}

absl::StatusOr<Json> Curves(const Profile& profile, const Scenario& scenario) {
  Json curves = {{"cached", scenario.cached}, {"questions", {}}, {"ms", {}}, {"chosen", {}}};
  for (int questions = 1; questions <= Scenario::kMaxQuestions; ++questions) {
    CANVASS_ASSIGN_OR_RETURN(const Choice choice, scenario.ChoiceAt(profile.strategies, questions));
    curves["questions"].push_back(questions);
    for (const Choice::Candidate& candidate : choice.candidates)
      curves["ms"][candidate.strategy].push_back(candidate.predicted_ms);
  }
  for (const Crossover& crossover : Crossovers(profile.strategies, scenario))
    curves["chosen"].push_back({{"from", crossover.questions}, {"strategy", crossover.strategy}});
  return curves;
}

absl::StatusOr<Json> PredictFor(const Answerer& answerer, Call& call, const std::string& body) {
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest request, ParseSystemOneRequest(body, ignored));
  v1::CountTokensResponse count;
  CANVASS_RETURN_IF_ERROR(answerer.CountTokens(call, request, count));
  v1::GetProfilesRequest wanted;
  wanted.set_model(count.model());
  v1::GetProfilesResponse found;
  CANVASS_RETURN_IF_ERROR(answerer.GetProfiles(call, wanted, found));
  CANVASS_ASSIGN_OR_RETURN(const Profile profile, ParseProfile(found.profiles(0).json()));

  Json reply = {{"device", profile.device},
                {"state_tokens", count.state_tokens()},
                {"question_tokens", Scenario::kQuestionTokens}};
  for (const StrategyCost& cost : profile.strategies) reply["strategies"].push_back(cost.name);
  const bool joint = request.options().consistency() == v1::CONSISTENCY_JOINT;
  for (const bool cached : {false, true}) {
    CANVASS_ASSIGN_OR_RETURN(Json curves, Curves(profile, {count.state_tokens(), cached, joint}));
    reply["plots"].push_back(std::move(curves));
  }
  return reply;
}

absl::Status ListPrompts(const Answerer& answerer, Call& call, const std::string& body,
                         std::function<std::string()>& format) {
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest request, ParseSystemOneRequest(body, ignored));
  v1::ShowPromptsResponse shown;
  CANVASS_RETURN_IF_ERROR(answerer.ShowPrompts(call, request, shown));
  Json prompts = Json::object();
  for (const v1::ShownPrompt& prompt : shown.prompts())
    AppendMember(prompts, prompt.id(), prompt.text());
  format = [text = prompts.dump()] { return text; };
  return absl::OkStatus();
}

}  // namespace

std::vector<HttpRoute> PlaygroundRoutes(FrontDoor& door, const Answerer& answerer) {
  const auto predict = [&answerer](Call& call, const std::string& body,
                                   auto& format) -> absl::Status {
    CANVASS_ASSIGN_OR_RETURN(const Json reply, PredictFor(answerer, call, body));
    format = [text = reply.dump()] { return text; };
    return absl::OkStatus();
  };
  std::vector<HttpRoute> routes = {JsonRoute("POST", "/playground/crossovers", door, predict),
                                   JsonRoute("POST", "/playground/prompts", door,
                                             std::bind_front(ListPrompts, std::cref(answerer)))};
  for (const WebFile& file : std::initializer_list<WebFile>{
#include "web_files.inc"
       }) {
    routes.push_back(FileRoute(file));
  }
  return routes;
}

}  // namespace canvass
