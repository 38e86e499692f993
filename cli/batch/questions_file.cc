#include "cli/batch/questions_file.h"

#include "common/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

absl::StatusOr<v1::AnswerRequest> ParseQuestionsFile(TextFile& file, const RequestLimits* limits) {
  std::string text;
  while (const std::optional<Line> line = file.Next()) text += line->text + "\n";
  CANVASS_RETURN_IF_ERROR(file.status());
  CANVASS_ASSIGN_OR_RETURN(const Json json, ParseSystemOneJson(text));
  const Json& questions = Member(json, "questions");
  const bool whole = !questions.is_null() && !Member(questions, "type").is_string();
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest asked,
                           ReadSystemOneRequest(whole ? json : Json{{"questions", json}}));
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
    CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<TextFile> file,
                             TextFile::Open(options.questions_path, ""));
    asked = ParseQuestionsFile(*file, limits);
    CANVASS_RETURN_IF_ERROR(Within(file->name(), asked.status()));
  }
  if (!options.layout.empty())
    CANVASS_RETURN_IF_ERROR(SetLayout(options.layout, *asked->mutable_options()));
  return asked;
}

void ShareQuestions(const v1::AnswerRequest& asked, v1::AnswerRequest& row) {
  if (!asked.questions().empty()) *row.mutable_questions() = asked.questions();
  row.mutable_options()->MergeFrom(asked.options());
}

}  // namespace canvass
