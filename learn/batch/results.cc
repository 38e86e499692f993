#include "learn/batch/results.h"

#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/quote.h"
#include "learn/cases/csv.h"
#include "scheduler/api/system_one.h"

namespace canvass {
namespace {

std::string Decimal(double value) { return absl::StrFormat("%.6f", value); }

// Each column's name after the question's id.
std::vector<std::string> ColumnSuffixes(const v1::Question& question) {
  if (question.has_yes_no()) return {""};
  std::vector<std::string> suffixes = {"", ".confidence"};
  for (const v1::ChoiceOption& option : question.choice().options())
    suffixes.push_back(".p." + option.name());
  for (const v1::ChoiceOption& label : question.multi().labels())
    suffixes.push_back(".p." + label.name());
  for (int level = 0; level < question.score().levels_size(); ++level)
    suffixes.push_back(absl::StrCat(".p.", level));
  return suffixes;
}

void AddCalibrationCells(const v1::AnswerCalibration& said, char delimiter,
                         std::vector<std::string>& cells) {
  const auto flag = [](bool present, bool value) {
    return !present ? "" : value ? "true" : "false";
  };
  cells.insert(cells.end(), {said.near_miss().empty() ? said.method() : "near_miss",
                             CsvText(absl::StrJoin(said.prediction_set(), " | "), delimiter),
                             flag(said.has_abstain(), said.abstain()),
                             flag(said.has_threshold(), said.meets_threshold())});
}

void AddCells(const v1::Answer& answer, char delimiter, std::vector<std::string>& cells) {
  if (answer.has_yes_no()) {
    cells.push_back(Decimal(answer.yes_no().probability()));
  } else if (answer.has_choice()) {
    cells.insert(cells.end(), {CsvText(answer.choice().choice(), delimiter),
                               Decimal(answer.choice().confidence())});
    for (const v1::OptionProbability& option : answer.choice().probabilities())
      cells.push_back(Decimal(option.probability()));
  } else if (answer.has_multi()) {
    const auto& selected = answer.multi().selected();
    cells.insert(cells.end(),
                 {CsvText(selected.empty() ? "[]" : absl::StrJoin(selected, " | "), delimiter),
                  Decimal(answer.multi().set_confidence())});
    for (const v1::Answer& label : answer.multi().labels())
      cells.push_back(Decimal(label.yes_no().probability()));
  } else {
    cells.insert(cells.end(),
                 {Decimal(answer.score().score()), Decimal(answer.score().confidence())});
    for (const double probability : answer.score().probabilities())
      cells.push_back(Decimal(probability));
  }
}

}  // namespace

std::string FormatJsonResult(const RowResult& result) {
  const std::string rest =
      result.response.ok()
          ? FormatSystemOneResponse(*result.row.request, *result.response, result.row.ignored)
                .substr(1)
          : R"("error":)" + JsonString(result.response.status().message()) + "}";
  return absl::StrCat("{", result.row.id.is_null() ? "" : R"("id":)" + result.row.id.dump() + ",",
                      R"("line":)", result.row.line, ",", rest, "\n");
}

ResultTable::ResultTable(const v1::AnswerRequest& asked, const std::string& id_name, char delimiter,
                         bool calibrated)
    : by_line_(id_name.empty()), delimiter_(delimiter), calibrated_(calibrated) {
  std::vector<std::string> names = {by_line_ ? "line" : id_name};
  for (const v1::Question& question : asked.questions()) {
    for (const std::string& suffix : ColumnSuffixes(question))
      names.push_back(question.id() + suffix);
    if (!calibrated) continue;
    for (const char* suffix : {".calibration", ".set", ".abstain", ".meets_threshold"})
      names.push_back(question.id() + suffix);
  }
  answer_columns_ = names.size() - 1;
  names.emplace_back("error");
  std::set<std::string> taken;
  for (std::string& name : names) {
    while (!taken.insert(name).second) name += "_";
    name = CsvText(name, delimiter);
  }
  header_ = absl::StrJoin(names, std::string(1, delimiter)) + "\n";
}

std::string ResultTable::Format(const RowResult& result) const {
  const InputRow& row = result.row;
  std::string id = row.id.is_string() ? row.id.get<std::string>() : row.id.dump();
  if (row.id.is_null()) id = by_line_ ? absl::StrCat(row.line) : "";
  std::vector<std::string> cells = {CsvText(id, delimiter_)};
  if (result.response.ok()) {
    for (const v1::Answer& answer : result.response->answers()) {
      AddCells(answer, delimiter_, cells);
      if (calibrated_) AddCalibrationCells(answer.calibration(), delimiter_, cells);
    }
  }
  cells.resize(answer_columns_ + 2);
  if (!result.response.ok())
    cells.back() = CsvText(
        absl::StrCat("line ", row.line, ": ", result.response.status().message()), delimiter_);
  return absl::StrJoin(cells, std::string(1, delimiter_)) + "\n";
}

}  // namespace canvass
