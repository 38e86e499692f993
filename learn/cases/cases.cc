#include "learn/cases/cases.h"

#include "absl/strings/ascii.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/base/shuffle.h"
#include "common/base/status.h"
#include "learn/cases/labels.h"
#include "learn/cases/problems.h"
#include "learn/cases/questions_file.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/multi.h"

namespace canvass {
namespace {

// Gathers rows first and reads their labels afterwards, since one label can show what others mean.
class CaseReader {
 public:
  CaseReader(const CaseOptions& options, const v1::AnswerRequest& asked,
             const RequestLimits& limits)
      : asked_(asked), limits_(limits), unlabelled_(options.unlabelled) {
    for (const auto& [from, to] : options.label_map) {
      mapped_from_.push_back(from);
      mapped_to_.push_back(to);
    }
    map_.emplace(mapped_from_);
  }

  void Add(InputRow row) {
    for (const std::string& field : row.ignored) {
      if (ignored_.size() < kMaxIgnoredFields) ignored_.insert(field);
    }
    const int64_t line = row.line;
    if (const absl::Status status = Gather(std::move(row)); !status.ok())
      problems_.Add(line, status.message());
  }

  absl::StatusOr<std::vector<LabelledCase>> Finish(const std::string& file) {
    LogIgnoredFields(file, {ignored_.begin(), ignored_.end()});
    std::map<std::string, LabelReader> readers;
    for (size_t i = 0; i < texts_.size(); ++i) {
      LabelledCase& labelled = cases_[i];
      for (size_t j = 0; j < labelled.questions.size(); ++j) {
        const std::string key = KeyOf(labelled.questions[j]);
        const LabelReader& reader =
            readers.try_emplace(key, labelled.questions[j], labels_[key]).first->second;
        const absl::StatusOr<size_t> outcome = reader.Read(texts_[i][j]);
        if (!outcome.ok()) problems_.Add(labelled.line, outcome.status().message());
        labelled.labels.push_back(outcome.value_or(0));
      }
    }
    CANVASS_RETURN_IF_ERROR(problems_.Report(file));
    return std::move(cases_);
  }

 private:
  // The same for questions whose labels are read alike.
  static std::string KeyOf(const Question& question) {
    std::string key = absl::StrCat(question.kind, JsonString(question.id));
    for (const Question::Outcome& outcome : question.outcomes)
      key +=
          JsonString(question.kind == Question::Kind::kScore ? outcome.description : outcome.name);
    return key;
  }

  // It is empty for no label, and nothing for a blank cell that --map-label does not explain.
  std::optional<std::string> TextOf(const std::string& question, const Json& label) const {
    if (label.is_null()) return "";
    std::string text = label.is_string() ? label.get<std::string>() : label.dump();
    for (const std::string& from : {absl::StrCat(question, ":", text), text}) {
      if (const std::vector<size_t> found = map_->Find(from); found.size() == 1)
        return mapped_to_[found[0]];
    }
    return absl::StripAsciiWhitespace(text).empty() ? std::nullopt : std::optional(text);
  }

  // The label of each of the questions that one message gave, or none.
  static absl::StatusOr<std::vector<std::string>> LabelsOf(std::span<const Question> group,
                                                           const std::optional<std::string>& text) {
    std::vector<std::string> labels;
    if (!text && group[0].multi) {
      const std::string& id = group[0].multi->id;
      return Invalid("question ", Quoted(id),
                     " has a blank, which may mean that no label holds or that "
                     "none was given; add --map-label ",
                     id, ":=none or --map-label ", id, ":=");
    }
    if (!text || text->empty()) return labels;
    if (!group[0].multi) return std::vector{*text};
    CANVASS_ASSIGN_OR_RETURN(const std::vector<bool> named, ReadLabelList(group, *text));
    for (const bool holds : named) labels.emplace_back(holds ? "yes" : "no");
    return labels;
  }

  absl::Status Gather(InputRow row) {
    CANVASS_ASSIGN_OR_RETURN(v1::AnswerRequest request, std::move(row.request));
    ShareQuestions(asked_, request);
    LabelledCase labelled{.line = row.line, .request = request};
    labelled.id = row.id.is_string() ? row.id.get<std::string>() : row.id.dump();
    if (row.id.is_null() || labelled.id.empty()) labelled.id = absl::StrCat("line ", row.line);
    labelled.request.clear_questions();
    CANVASS_ASSIGN_OR_RETURN(labelled.state, ReadState(request.state()));
    if (request.questions().empty()) return Invalid("it has no questions (see --questions)");
    CANVASS_ASSIGN_OR_RETURN(std::vector<Question> questions,
                             ReadQuestions(request.questions(), limits_));

    if (unlabelled_) {
      labelled.request = std::move(request);
      labelled.labels.resize(questions.size());
      labelled.questions = std::move(questions);
      cases_.push_back(std::move(labelled));
      return absl::OkStatus();
    }

    std::vector<std::string> ids;
    for (const v1::Question& question : request.questions()) ids.push_back(question.id());
    const NameIndex index(ids);
    std::vector<std::optional<std::string>> cells(ids.size(), "");
    for (const auto& label : row.labels.items()) {
      const std::vector<size_t> found = index.Find(label.key());
      if (found.size() == 1) cells[found[0]] = TextOf(ids[found[0]], label.value());
      // Shared questions may be only some of those that were labelled.
      if (found.size() != 1 && asked_.questions().empty())
        problems_.Add(row.line, "it has a label for " + Quoted(label.key()) +
                                    ", which is not one of its questions");
    }
    std::vector<std::string> texts;
    std::span<const Question> rest = questions;
    for (int i = 0; i < request.questions_size(); ++i) {
      const std::span<const Question> group = rest.first(GroupSize(rest));
      rest = rest.subspan(group.size());
      CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> labels, LabelsOf(group, cells[i]));
      for (size_t j = 0; j < labels.size(); ++j) {
        labels_[KeyOf(group[j])].insert(texts.emplace_back(labels[j]));
        labelled.questions.push_back(group[j]);
      }
      if (!labels.empty()) *labelled.request.add_questions() = request.questions(i);
    }
    if (labelled.questions.empty()) return absl::OkStatus();
    texts_.push_back(std::move(texts));
    cases_.push_back(std::move(labelled));
    return absl::OkStatus();
  }

  const v1::AnswerRequest& asked_;
  const RequestLimits limits_;
  const bool unlabelled_;
  std::vector<std::string> mapped_from_, mapped_to_;
  std::optional<NameIndex> map_;

  std::vector<LabelledCase> cases_;
  std::vector<std::vector<std::string>> texts_;          // For each question of each case.
  std::map<std::string, std::set<std::string>> labels_;  // By KeyOf().
  std::set<std::string> ignored_;
  Problems problems_;
};

absl::Status CheckStateHasNoLabels(const InputOptions& input, const v1::AnswerRequest& asked) {
  const NameIndex state(input.state_columns);
  for (const v1::Question& question : asked.questions()) {
    const auto own = input.label_columns.find(question.id());
    const std::string& column = own == input.label_columns.end() ? question.id() : own->second;
    if (!state.Find(column).empty()) {
      return Invalid("--state-columns names ", Quoted(column),
                     ", which holds the labels of question ", Quoted(question.id()),
                     "; if they are elsewhere, give --label-column");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<LabelledCase>> ReadCases(const CaseOptions& options,
                                                    const RequestLimits& limits) {
  CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest asked,
                           ReadQuestionsFile(options.input, &limits));
  CANVASS_RETURN_IF_ERROR(CheckStateHasNoLabels(options.input, asked));
  CANVASS_ASSIGN_OR_RETURN(const std::unique_ptr<RowReader> rows, OpenRows(options.input, asked));
  CaseReader reader(options, asked, limits);
  while (std::optional<InputRow> row = rows->Next()) reader.Add(*std::move(row));
  CANVASS_RETURN_IF_ERROR(rows->file().status());

  const std::string& name = rows->file().name();
  CANVASS_ASSIGN_OR_RETURN(std::vector<LabelledCase> cases, reader.Finish(name));
  if (cases.empty() && options.unlabelled) return Invalid(name, " has no states");
  if (cases.empty()) {
    return Invalid(
        name,
        " has no labels; give each question a column named by its id or by --label-column, "
        "or each line \"labels\"");
  }
  for (const v1::Question& question : asked.questions()) {
    const auto has_it = [&](const LabelledCase& one) {
      return std::ranges::count(one.request.questions(), question.id(), &v1::Question::id) > 0;
    };
    if (std::ranges::none_of(cases, has_it))
      Log(name, " has no labels for question ", Quoted(question.id()),
          ", which is left out (see --label-column)");
  }
  return cases;
}

absl::Status FitStates(const StateShape& shape, const std::string& file,
                       std::span<LabelledCase> cases) {
  Problems problems;
  for (LabelledCase& labelled : cases) {
    absl::StatusOr<StateShape::Fitted> fitted = shape.Fit(labelled.request.state());
    if (!fitted.ok()) {
      problems.Add(labelled.line, fitted.status().message());
      continue;
    }
    CANVASS_ASSIGN_OR_RETURN(labelled.state, ReadState(fitted->state));
    *labelled.request.mutable_state() = std::move(fitted->state);
  }
  return problems.Report(file);
}

std::vector<LabelledCase> SampleCases(std::vector<LabelledCase> cases, const CaseOptions& options) {
  if (options.limit == 0 || options.limit >= std::ssize(cases)) return cases;
  Shuffle(cases, options.seed);
  cases.resize(options.limit);
  std::ranges::sort(cases, {}, &LabelledCase::line);
  return cases;
}

}  // namespace canvass
