#include "learn/cases/columns.h"

#include <set>

#include "common/base/quote.h"
#include "common/base/status.h"
#include "learn/cases/names.h"

namespace canvass {
namespace {

absl::StatusOr<std::optional<size_t>> FindOne(const NameIndex& index, const std::string& name,
                                              bool needed) {
  const std::vector<size_t> found = index.Find(name);
  if (found.size() > 1) return Invalid("it has several columns ", Quoted(name));
  if (found.empty() && needed) return Invalid("it has no column ", Quoted(name));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

// For a column that `canvass batch` wrote, such as "team.confidence", the id of its question.
std::string QuestionOfResult(const std::string& name) {
  for (const std::string_view suffix :
       {".confidence", ".calibration", ".set", ".abstain", ".meets_threshold"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name.substr(0, name.find(".p."));
}

}  // namespace

absl::StatusOr<Columns> AssignColumns(const std::vector<std::string>& names,
                                      const InputOptions& options) {
  const NameIndex index(names);
  Columns columns;
  const bool id_named = !options.id_column.empty();
  CANVASS_ASSIGN_OR_RETURN(columns.id,
                           FindOne(index, id_named ? options.id_column : "id", id_named));

  std::set<std::string> answers;  // The loose names of the columns that hold some.
  for (const std::string& question : options.question_ids) {
    const auto own = options.label_columns.find(question);
    const std::string& name = own == options.label_columns.end() ? question : own->second;
    CANVASS_ASSIGN_OR_RETURN(const std::optional<size_t> place, FindOne(index, name, false));
    if (place) columns.labels[question] = *place;
    answers.insert(LooseName(name));
  }

  for (const std::string& name : options.state_columns) {
    CANVASS_ASSIGN_OR_RETURN(const std::optional<size_t> place, FindOne(index, name, true));
    columns.state.push_back(*place);
  }
  for (size_t i = 0; options.state_columns.empty() && i < names.size(); ++i) {
    // A first column with no name holds row numbers.
    if (i == columns.id || (i == 0 && names[i].empty())) continue;
    const bool answer = answers.contains(LooseName(names[i])) ||
                        answers.contains(LooseName(QuestionOfResult(names[i])));
    (answer ? columns.left_out : columns.state).push_back(i);
  }
  if (!columns.state.empty()) return columns;
  return Invalid(
      "it has no column for the state",
      columns.left_out.empty()
          ? ""
          : ", since those named after a question hold labels; name one with --state-columns");
}

}  // namespace canvass
