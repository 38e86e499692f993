// The `canvass ask` command.
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "cli/table.h"
#include "client/asking.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/text/unicode.h"
#include "learn/cases/questions_file.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

struct AskOptions {
  struct FlagQuestion {
    std::string flag;  // "--yes-no", "--choice", "--score" or "--multi".
    std::string value;
  };

  std::string request_path;               // "-" for standard input; empty for none.
  std::optional<std::string> state;       // Replaces the file's.
  std::vector<FlagQuestion> questions;    // Added to the file's.
  std::map<std::string, Json> overrides;  // Of the file's x_options.
  bool json = false;
  bool show_prompt = false;
  ClientOptions client;
};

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
    } else if (given.flag == "--multi") {
      question.mutable_multi()->add_labels()->set_name(item);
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
  for (const auto& [key, value] : options.overrides)
    CANVASS_RETURN_IF_ERROR(SetOption(*request.mutable_options(), key, value));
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

// Prints the answers to standard output.
absl::Status Ask(const AskOptions& options) {
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, MakeRequest(options, ignored));
  if (options.client.server.empty()) {
    // Refuse a bad request before spending minutes on a download.
    CANVASS_RETURN_IF_ERROR(ReadState(request.state()).status());
    if (request.options().set().empty())
      CANVASS_RETURN_IF_ERROR(
          ReadQuestions(request.questions(), options.client.cluster.scheduler.limits).status());
    CANVASS_RETURN_IF_ERROR(ReadOptions(request.options()).status());
  }
  Client client;
  CANVASS_RETURN_IF_ERROR(client.Open(options.client, request.model()));
  request.set_model(client.model());
  CANVASS_RETURN_IF_ERROR(AddQuestionsOfSet(client, request));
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

void AddAskFlags(CLI::App& ask, AskOptions& options) {
  ask.add_option("request", options.request_path,
                 "A System One request in JSON; - for standard input");
  ask.add_option("--state", options.state, "The text that the questions are about");
  const auto add_question = [&](const std::string& flag, const char* form, const char* help) {
    ask.add_option_function<std::string>(
           flag,
           [&options, flag](const std::string& value) {
             options.questions.push_back({flag, value});
           },
           help)
        ->trigger_on_parse()
        ->type_name(form);
  };
  add_question("--yes-no", "QUESTION", "A yes/no question; each kind of question may be repeated");
  add_question("--choice", "QUESTION=A,B,C", "A question and its options");
  add_question("--score", "QUESTION=LOW,...,HIGH", "A question and its levels");
  add_question("--multi", "QUESTION=A,B,C", "A question and its labels, of which any may hold");
  const auto add = [&]<typename Value>(const std::string& key, const Value& /*type*/,
                                       const char* help) {
    return ask.add_option_function<Value>(
        "--" + key, [&options, key](const Value& value) { options.overrides[key] = value; }, help);
  };
  add("set", std::string(), "A question set of the calibration or the server, to ask by its name");
  ask.add_flag_callback(
      "--strict", [&options] { options.overrides["strict"] = true; },
      "Refuse a question that nearly matches a calibrated one");
  add("strategy", std::string(), "auto, fork_kv, single_pass, diffusion_canvas or probe");
  add("consistency", std::string(), "exact, isolated or joint");
  add("layout", std::string(), "state_first or questions_first");
  add("steps", 0, "The steps in which a joint canvas settles its answers")->check(Positive());
  add("draws", 0, "The draws of noise to average, on DiffusionGemma")->check(Positive());
  add("seed", uint64_t{0}, "Of that noise");
  CLI::Option* json =
      ask.add_flag("--json", options.json, "Print a System One response instead of a table");
  ask.add_flag("--show-prompt", options.show_prompt,
               "Print what the model reads instead of its answers")
      ->excludes(json);
}

}  // namespace

Command AddAskCommand(CLI::App& app) {
  CLI::App& ask = *app.add_subcommand("ask", "Ask questions about one state");
  const auto options = std::make_shared<AskOptions>();
  AddAskFlags(ask, *options);
  AddClusterFlags(ask, options->client.cluster);
  AddServerFlag(ask, options->client);
  AddCalibrationFlag(ask, options->client.cluster);
  AddExamples(ask,
              {"canvass ask --state 'My card was charged twice.' --yes-no 'Is this a complaint?' "
               "--choice 'Which team?=billing,shipping'",
               "canvass ask request.json --json --server 127.0.0.1:50051"});
  return {&ask, [=] { return Ask(*options); }};
}

}  // namespace canvass
