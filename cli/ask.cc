#include "cli/ask.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "cli/batch/questions_file.h"
#include "cli/table.h"
#include "common/quote.h"
#include "common/status.h"
#include "common/unicode.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::StatusOr<v1::AnswerRequest> ReadRequestFile(const std::string& path, IgnoredFields& ignored) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadTextArgument(path));
  const std::string name = path == "-" ? "standard input" : path;
  absl::StatusOr<v1::AnswerRequest> request = ParseSystemOneRequest(text, ignored);
  if (!request.ok()) return Within(name, request.status());
  LogIgnoredFields(name, ignored);
  return request;
}

absl::Status FillQuestion(const AskOptions::FlagQuestion& given, v1::Question& question) {
  if (!IsUtf8(given.value)) return Invalid(given.flag, " is not valid UTF-8");
  if (given.flag == "--yes-no") {
    question.mutable_instructions()->set_text(given.value);
    question.mutable_yes_no();
    return absl::OkStatus();
  }
  const size_t equals = given.value.rfind('=');
  if (equals == std::string::npos) {
    return Invalid(given.flag, " takes QUESTION=a,b,c, not ", Quoted(given.value));
  }
  question.mutable_instructions()->set_text(
      absl::StripAsciiWhitespace(given.value.substr(0, equals)));
  for (std::string_view item : absl::StrSplit(given.value.substr(equals + 1), ',')) {
    item = absl::StripAsciiWhitespace(item);
    if (item.empty()) return Invalid(given.flag, " has an empty item in ", Quoted(given.value));
    if (given.flag == "--choice") {
      question.mutable_choice()->add_options()->set_name(item);
    } else {
      question.mutable_score()->add_levels()->set_text(item);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::AnswerRequest> MakeRequest(const AskOptions& options, IgnoredFields& ignored) {
  v1::AnswerRequest request;
  if (!options.request_path.empty()) {
    CANVASS_ASSIGN_OR_RETURN(request, ReadRequestFile(options.request_path, ignored));
  } else if (!options.state) {
    return Invalid("give a request file, or --state and some questions; see `canvass ask --help`");
  }
  if (options.state) {
    if (!IsUtf8(*options.state)) return Invalid("--state is not valid UTF-8");
    request.mutable_state()->set_text(*options.state);
  }
  std::set<std::string> taken;
  for (const v1::Question& question : request.questions()) taken.insert(question.id());
  int number = 0;
  for (const AskOptions::FlagQuestion& given : options.questions) {
    v1::Question& question = *request.add_questions();
    while (question.id().empty() || taken.contains(question.id())) {
      question.set_id(absl::StrCat("q", ++number));
    }
    CANVASS_RETURN_IF_ERROR(FillQuestion(given, question));
  }
  if (!options.strategy.empty()) {
    CANVASS_RETURN_IF_ERROR(SetStrategy(options.strategy, *request.mutable_options()));
  }
  if (!options.consistency.empty()) {
    CANVASS_RETURN_IF_ERROR(SetConsistency(options.consistency, *request.mutable_options()));
  }
  if (!options.layout.empty()) {
    CANVASS_RETURN_IF_ERROR(SetLayout(options.layout, *request.mutable_options()));
  }
  if (options.steps) request.mutable_options()->set_steps(*options.steps);
  if (options.draws) request.mutable_options()->set_draws(*options.draws);
  if (options.seed) request.mutable_options()->set_seed(*options.seed);
  return request;
}

std::string FormatPrompts(const v1::ShowPromptsResponse& response) {
  std::string text;
  for (const v1::ShownPrompt& prompt : response.prompts()) {
    absl::StrAppend(&text, "=== question ", JsonString(prompt.id()), "\n", prompt.text(),
                    "\n=== labels");
    for (const std::string& label : prompt.labels()) absl::StrAppend(&text, " ", JsonString(label));
    text += "\n\n";
  }
  return text;
}

}  // namespace

absl::Status Ask(const AskOptions& options) {
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, MakeRequest(options, ignored));
  if (options.client.server.empty()) {
    // Refuse a bad request before spending minutes on a download.
    CANVASS_RETURN_IF_ERROR(ReadState(request.state()).status());
    CANVASS_RETURN_IF_ERROR(ReadQuestions(request.questions(), options.client.limits).status());
    CANVASS_RETURN_IF_ERROR(ReadOptions(request.options()).status());
  }
  Client client;
  CANVASS_RETURN_IF_ERROR(client.Open(options.client, request.model()));
  request.set_model(client.model());
  if (options.show_prompt) {
    CANVASS_ASSIGN_OR_RETURN(const v1::ShowPromptsResponse prompts,
                             client.CallAndWait(&v1::Canvass::Stub::ShowPrompts, request));
    return Print(FormatPrompts(prompts));
  }
  CANVASS_ASSIGN_OR_RETURN(const v1::AnswerResponse response,
                           client.CallAndWait(&v1::Canvass::Stub::Answer, request));
  return Print(options.json ? FormatSystemOneResponse(request, response, ignored) + "\n"
                            : FormatTable(request, response));
}

}  // namespace canvass
