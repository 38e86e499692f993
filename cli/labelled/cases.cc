#include "cli/labelled/cases.h"

#include <filesystem>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "cli/batch/questions_file.h"
#include "common/file.h"
#include "common/log.h"
#include "common/quote.h"
#include "common/shuffle.h"
#include "common/status.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

// What a label may say for an outcome.
std::vector<std::string> SpellingsOf(const Question& question, size_t outcome) {
  if (question.kind == Question::Kind::kChoice) return {question.outcomes[outcome].name};
  if (question.kind == Question::Kind::kScore)
    return {absl::StrCat(outcome), absl::StrCat(outcome, ".0"),
            question.outcomes[outcome].description};
  if (outcome == 0) return {"yes", "true", "y", "t", "1", "1.0"};
  return {"no", "false", "n", "f", "0", "0.0"};
}

absl::StatusOr<size_t> FindOutcome(const Question& question, const std::string& label) {
  std::vector<size_t> close;
  std::vector<std::string> known;
  for (size_t outcome = 0; outcome < question.outcomes.size(); ++outcome) {
    const std::vector<std::string> spellings = SpellingsOf(question, outcome);
    if (label == spellings[0]) return outcome;
    if (std::ranges::any_of(spellings, [&](const std::string& spelling) {
          return absl::EqualsIgnoreCase(spelling, absl::StripAsciiWhitespace(label));
        }))
      close.push_back(outcome);
    if (known.size() <= 12) known.push_back(known.size() < 12 ? Quoted(spellings[0]) : "…");
  }
  if (close.size() == 1) return close[0];
  return Invalid("question ", Quoted(question.id), " has the unknown label ", Quoted(label),
                 "; it takes ", absl::StrJoin(known, ", "));
}

absl::StatusOr<LabelledCase> ReadCase(InputRow row, const v1::AnswerRequest& asked,
                                      const RequestLimits& limits) {
  CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, std::move(row.request));
  ShareQuestions(asked, request);
  LabelledCase labelled{.line = row.line, .request = request};
  labelled.request.clear_questions();
  CANVASS_ASSIGN_OR_RETURN(labelled.state, ReadState(request.state()));
  if (request.questions().empty()) return Invalid("it has no questions (see --questions)");
  CANVASS_ASSIGN_OR_RETURN(std::vector<Question> questions,
                           ReadQuestions(request.questions(), limits));
  for (const auto& label : row.labels.items()) {
    // Shared questions may be only some of those that were labelled.
    if (asked.questions().empty() && std::ranges::count(questions, label.key(), &Question::id) == 0)
      return Invalid("it has a label for ", Quoted(label.key()),
                     ", which is not one of its questions");
  }
  for (int i = 0; i < request.questions_size(); ++i) {
    const Json& label = Member(row.labels, questions[i].id);
    const std::string text = label.is_string() ? label.get<std::string>() : label.dump();
    if (label.is_null() || absl::StripAsciiWhitespace(text).empty()) continue;
    CANVASS_ASSIGN_OR_RETURN(labelled.labels.emplace_back(), FindOutcome(questions[i], text));
    labelled.questions.push_back(std::move(questions[i]));
    *labelled.request.add_questions() = request.questions(i);
  }
  return labelled;
}

}  // namespace

absl::StatusOr<std::vector<LabelledCase>> ReadCases(const InputOptions& options,
                                                    const RequestLimits& limits) {
  CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest asked, ReadQuestionsFile(options, &limits));
  InputOptions input = options;
  for (const v1::Question& question : asked.questions())
    input.label_columns.push_back(question.id());
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> rows, RowReader::Open(input));
  if (rows->is_csv() && asked.questions().empty()) return Invalid("CSV needs --questions");

  const std::string& name = rows->file().name();
  std::vector<LabelledCase> cases;
  while (std::optional<InputRow> row = rows->Next()) {
    const int64_t line = row->line;
    absl::StatusOr<LabelledCase> labelled = ReadCase(*std::move(row), asked, limits);
    CANVASS_RETURN_IF_ERROR(Within(absl::StrCat(name, ", line ", line), labelled.status()));
    if (!labelled->labels.empty()) cases.push_back(*std::move(labelled));
  }
  CANVASS_RETURN_IF_ERROR(rows->file().status());
  if (cases.empty())
    return Invalid(
        name,
        " has no labels; give each question a column named by its id, or each line \"labels\"");
  for (const std::string& id : input.label_columns) {
    const auto has_it = [&](const LabelledCase& one) {
      return std::ranges::count(one.questions, id, &Question::id) > 0;
    };
    if (std::ranges::none_of(cases, has_it))
      Log(name, " has no labels for question ", Quoted(id), ", which is left out");
  }
  return cases;
}

absl::Status CheckOutput(const std::string& path, const InputOptions& input) {
  if (path.empty()) return absl::OkStatus();
  std::error_code error;
  for (const std::string& source : {input.path, input.questions_path}) {
    if (std::filesystem::equivalent(source, path, error))
      return Invalid("the output would overwrite ", source);
  }
  if (std::filesystem::is_directory(path, error))
    return Invalid("cannot write ", path, ": it is a folder");
  const std::string trial = path + ".trial";
  CANVASS_RETURN_IF_ERROR(WriteFile(trial, ""));
  std::filesystem::remove(trial, error);
  return absl::OkStatus();
}

std::vector<LabelledCase> SampleCases(std::vector<LabelledCase> cases, const CaseOptions& options) {
  if (options.limit == 0 || options.limit >= std::ssize(cases)) return cases;
  Shuffle(cases, options.seed);
  cases.resize(options.limit);
  std::ranges::sort(cases, {}, &LabelledCase::line);
  return cases;
}

}  // namespace canvass
