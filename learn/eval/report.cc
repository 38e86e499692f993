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

std::string Share(double value) { return std::isnan(value) ? "-" : absl::StrFormat("%.3f", value); }

std::string Aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<int> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], DisplayWidth(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += row[i] +
              (i + 1 < row.size() ? std::string(2 + widths[i] - DisplayWidth(row[i]), ' ') : "\n");
  }
  return text;
}

// A list in a text report stops after this many.
constexpr size_t kMaxListed = 10;

template <typename Item, typename Write>
std::string Listed(const char* title, const std::vector<Item>& items, Write write) {
  std::string text = items.empty() ? "" : absl::StrCat(title, ":\n");
  for (const Item& item : std::span(items).first(std::min(items.size(), kMaxListed)))
    absl::StrAppend(&text, "  ", write(item), "\n");
  if (items.size() > kMaxListed)
    absl::StrAppend(&text, "  and ", items.size() - kMaxListed, " more, which --json lists\n");
  return text;
}

std::string ActionsAsText(const Evaluation& evaluation) {
  std::string text = "\nActing on the answers\n" + Aligned(ActionTable(evaluation));
  for (const QuestionScores& question : evaluation.questions) {
    absl::StrAppend(&text, "\n", question.id, "\n", Aligned(ClassTable(question.actions)),
                    Listed("Mistakes", question.actions.mistakes, [](const Actions::Mistake& one) {
                      return absl::StrCat(one.id, ": ", one.action, ", labelled ", one.label);
                    }));
  }
  return text;
}

std::string ComparisonAsText(const Comparison& comparison) {
  const auto change = [](const ScoreEstimate& one) {
    return absl::StrFormat("%+.3f (%+.3f to %+.3f)", one.value, one.low, one.high);
  };
  return absl::StrCat(
      "\nAgainst ", comparison.against, ", on ", comparison.answers, " answers: accuracy ",
      change(comparison.accuracy), ", log loss ", change(comparison.log_loss), "\n",
      Listed("Flips", comparison.flips, [](const Comparison::Flip& one) {
        return absl::StrCat(one.id, ", ", one.question, ": ", one.action, " against ",
                            one.other_action, ", labelled ", one.label);
      }));
}

Json EstimateAsJson(const ScoreEstimate& one) {
  return {{"value", one.value}, {"low", one.low}, {"high", one.high}};
}

Json ComparisonAsJson(const Comparison& comparison) {
  Json flips = Json::array();
  for (const auto& [id, question, label, action, other] : comparison.flips)
    flips.push_back({{"id", id},
                     {"question", question},
                     {"label", label},
                     {"action", action},
                     {"other_action", other}});
  return {{"name", comparison.against},
          {"answers", comparison.answers},
          {"accuracy", EstimateAsJson(comparison.accuracy)},
          {"log_loss", EstimateAsJson(comparison.log_loss)},
          {"flips", std::move(flips)}};
}

void AddClasses(const Actions& actions, Json& json) {
  for (const Actions::ClassRow& row : actions.classes)
    json["classes"][row.name] = {
        {"labels", row.labels}, {"precision", row.precision()}, {"recall", row.recall()}};
  json["confusion"] = actions.confusion;
  json["mistakes"] = Json::array();
  for (const auto& [id, label, action] : actions.mistakes)
    json["mistakes"].push_back({{"id", id}, {"label", label}, {"action", action}});
}

Json ScoresAsJson(const QuestionScores& question) {
  Json json = {{"answers", question.answers}};
  for (int i = 0; i < kNumScores; ++i)
    json[kScoreKeys[i]] = EstimateAsJson(question.scores.each[i]);
  const Actions& actions = question.actions;
  json["answered"] = 1.0 * actions.answered / actions.cases;
  json["error_among_answered"] = actions.error();
  json["unfamiliar"] = 1.0 * actions.unfamiliar / actions.cases;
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

std::vector<std::vector<std::string>> ActionTable(const Evaluation& evaluation) {
  std::vector<std::vector<std::string>> rows = {
      {"Question", "Answered", "Wrong of those", "Unfamiliar"}};
  for (const QuestionScores& question : evaluation.questions) {
    const Actions& own = question.actions;
    rows.push_back({question.id, Share(1.0 * own.answered / own.cases), Share(own.error()),
                    Share(1.0 * own.unfamiliar / own.cases)});
  }
  return rows;
}

// The last column is the confusion matrix, without its zeros.
std::vector<std::vector<std::string>> ClassTable(const Actions& actions) {
  std::vector<std::vector<std::string>> rows = {
      {"Label", "Cases", "Precision", "Recall", "Taken for"}};
  for (const Actions::ClassRow& row : actions.classes) {
    const auto taken = actions.confusion.find(row.name);
    rows.push_back({row.name, absl::StrCat(row.labels), Share(row.precision()), Share(row.recall()),
                    taken == actions.confusion.end()
                        ? "-"
                        : absl::StrJoin(taken->second, ", ", absl::PairFormatter(" "))});
  }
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
  if (notes.contains("probed"))
    remarks.push_back(
        absl::StrFormat("Probes gave %.1f%% of the answers.", 100 * notes.at("probed")));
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
                                    std::span<const Evaluation> evaluations,
                                    const std::optional<Comparison>& comparison) {
  std::string text;
  for (const Evaluation& evaluation : evaluations) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", model, ", ", evaluation.name,
                    ", with 95% intervals\n", Aligned(ScoreTable(evaluation)),
                    absl::StrJoin(ScoreRemarks(evaluation), "\n"), "\n");
  }
  return text + ActionsAsText(evaluations.back()) +
         (comparison ? ComparisonAsText(*comparison) : "");
}

std::string FormatEvaluationsAsJson(const Readings& readings,
                                    std::span<const Evaluation> evaluations,
                                    const std::optional<Comparison>& comparison) {
  Json json = {{"model", readings.binding.model},
               {"cases", readings.cases},
               {"refused_cases", readings.refused_cases}};
  for (const Evaluation& evaluation : evaluations) {
    Json questions = Json::object();
    for (const QuestionScores& question : evaluation.questions)
      AddClasses(question.actions, AppendMember(questions, question.id, ScoresAsJson(question)));
    json[evaluation.name] = {{"all", ScoresAsJson(evaluation.all)},
                             {"questions", std::move(questions)}};
  }
  if (comparison) json["against"] = ComparisonAsJson(*comparison);
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace canvass
