#include "learn/cases/questions_file.h"

#include <unistd.h>

#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/text/unicode.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::StatusOr<v1::AnswerRequest> ParseQuestionsFile(const std::string& name, std::string_view text,
                                                     const RequestLimits* limits) {
  CANVASS_ASSIGN_OR_RETURN(const Json json, ParseSystemOneJson(text));
  const Json& questions = Member(json, "questions");
  const bool whole = !questions.is_null() && !Member(questions, "type").is_string();
  IgnoredFields ignored;
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest asked,
                           ReadSystemOneRequest(whole ? json : Json{{"questions", json}}, ignored));
  LogIgnoredFields(name, ignored);
  asked.clear_state();
  if (limits != nullptr || asked.questions().empty())
    CANVASS_RETURN_IF_ERROR(
        ReadQuestions(asked.questions(), limits != nullptr ? *limits : RequestLimits()).status());
  return asked;
}

}  // namespace

absl::StatusOr<v1::AnswerRequest> ReadQuestionsFile(const InputOptions& options,
                                                    const RequestLimits* limits) {
  absl::StatusOr<v1::AnswerRequest> asked = v1::AnswerRequest();
  if (!options.questions_path.empty()) {
    const std::string& path = options.questions_path;
    CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadTextArgument(path));
    CANVASS_ASSIGN_OR_RETURN(asked, Within(path, ParseQuestionsFile(path, text, limits)));
  }
  if (!options.layout.empty())
    CANVASS_RETURN_IF_ERROR(SetOption(*asked->mutable_options(), "layout", options.layout));
  return asked;
}

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(InputOptions options,
                                                    const v1::AnswerRequest& asked) {
  for (const v1::Question& question : asked.questions())
    options.question_ids.push_back(question.id());
  for (const auto& [question, column] : options.label_columns) {
    if (std::ranges::count(options.question_ids, question) == 0)
      return Invalid("--label-column names ", Quoted(question), ", which is not in --questions");
  }
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<RowReader> rows, RowReader::Open(options));
  if (rows->is_csv() && asked.questions().empty()) return Invalid("CSV needs --questions");
  return rows;
}

absl::StatusOr<std::string> ReadTextArgument(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  CANVASS_ASSIGN_OR_RETURN(std::string text,
                           path == "-" ? ReadAll(STDIN_FILENO, name) : ReadFile(path));
  if (!IsUtf8(text)) return Invalid(name, " is not UTF-8; save it again with that encoding");
  return text;
}

void ShareQuestions(const v1::AnswerRequest& asked, v1::AnswerRequest& row) {
  if (!asked.questions().empty()) *row.mutable_questions() = asked.questions();
  row.mutable_options()->MergeFrom(asked.options());
}

}  // namespace canvass
