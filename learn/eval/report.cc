#include "learn/eval/report.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/json.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

std::vector<std::string> ScoreRow(const std::string& title, const QuestionScores& question) {
  std::vector<std::string> row = {title, absl::StrCat(question.answers)};
  for (const auto& [value, low, high] : question.scores.each)
    row.push_back(std::isnan(value) ? "-" : absl::StrFormat("%.3f (%.2f–%.2f)", value, low, high));
  row.push_back(absl::StrFormat("%.3f", question.majority_accuracy));
  row.push_back(absl::StrFormat("%.3f", question.prior_log_loss));
  return row;
}

Json ScoresAsJson(const QuestionScores& question) {
  Json json = {{"answers", question.answers}};
  for (int i = 0; i < kNumScores; ++i) {
    const auto& [value, low, high] = question.scores.each[i];
    json[kScoreKeys[i]] = {{"value", value}, {"low", low}, {"high", high}};
  }
  json["chance_ece"] = question.scores.chance_ece;
  json["majority_accuracy"] = question.majority_accuracy;
  json["prior_log_loss"] = question.prior_log_loss;
  for (const auto& [name, value] : question.notes) json[name] = value;
  return json;
}

}  // namespace

std::vector<std::vector<std::string>> ScoreTable(const Evaluation& evaluation) {
  std::vector<std::vector<std::string>> rows = {{"Question", "Answers"}};
  for (const std::string_view title : kScoreTitles) rows[0].emplace_back(title);
  rows[0].insert(rows[0].end(), {"Majority", "Prior log loss"});
  for (const QuestionScores& question : evaluation.questions)
    rows.push_back(ScoreRow(question.id, question));
  if (evaluation.questions.size() > 1) rows.push_back(ScoreRow("(all)", evaluation.all));
  return rows;
}

std::vector<std::string> ScoreRemarks(const Evaluation& evaluation) {
  const auto& notes = evaluation.all.notes;
  std::vector<std::string> remarks = {
      absl::StrFormat("At this size, perfect calibration would show an ECE of up to %.3f.",
                      evaluation.all.scores.chance_ece)};
  if (notes.contains("outside_labels"))
    remarks.push_back(absl::StrFormat("%.1f%% of the model's probability fell outside the labels.",
                                      100 * notes.at("outside_labels")));
  if (notes.contains("disagreement"))
    remarks.push_back(
        absl::StrFormat("The rotations disagreed by %.3f.", notes.at("disagreement")));
  if (notes.contains("coverage")) {
    remarks.push_back(absl::StrFormat(
        "Prediction sets held the label %.1f%% of the time, with %.2f outcomes each; %.1f%% "
        "abstained.",
        100 * notes.at("coverage"), notes.at("set_size"), 100 * notes.at("abstained")));
  }
  for (const QuestionScores& question : evaluation.questions) {
    if (std::isnan(question.scores.each[kAuroc].value))
      remarks.push_back(question.id + " has labels of a single class, so it has no AUROC.");
  }
  return remarks;
}

std::string FormatEvaluationsAsText(const std::string& model,
                                    std::span<const Evaluation> evaluations) {
  std::string text;
  for (const Evaluation& evaluation : evaluations) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", model, ", ", evaluation.name,
                    ", with 95% intervals\n");
    const auto rows = ScoreTable(evaluation);
    std::vector<int> widths(rows[0].size());
    for (const auto& row : rows) {
      for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], DisplayWidth(row[i]));
    }
    for (const auto& row : rows) {
      for (size_t i = 0; i < row.size(); ++i)
        text +=
            row[i] +
            (i + 1 < row.size() ? std::string(2 + widths[i] - DisplayWidth(row[i]), ' ') : "\n");
    }
    absl::StrAppend(&text, absl::StrJoin(ScoreRemarks(evaluation), "\n"), "\n");
  }
  return text;
}

std::string FormatEvaluationsAsJson(const Readings& readings,
                                    std::span<const Evaluation> evaluations) {
  Json json = {{"model", readings.binding.model},
               {"cases", readings.cases},
               {"refused_cases", readings.refused_cases}};
  for (const Evaluation& evaluation : evaluations) {
    Json questions = Json::object();
    for (const QuestionScores& question : evaluation.questions)
      AppendMember(questions, question.id, ScoresAsJson(question));
    json[evaluation.name] = {{"all", ScoresAsJson(evaluation.all)},
                             {"questions", std::move(questions)}};
  }
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace canvass
