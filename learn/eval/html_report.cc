// An evaluation as a web page.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/text/unicode.h"
#include "learn/eval/report.h"

namespace canvass {
namespace {

constexpr std::string_view kReportHead = R"(<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Canvass evaluation</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #1c2430; margin: 2em auto; max-width: 80em; padding: 0 1em }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #d8dde4; padding: .3em .6em; text-align: left; vertical-align: top }
.scores td { white-space: nowrap }
svg { width: 24em; max-width: 100%; margin-right: 2em; font-size: 11px }
</style>)";
constexpr std::array kLineColours = {"#c2571a", "#1f62b5"};
constexpr size_t kWorstMistakes = 25;

struct PlotPoint {
  double x, y;  // From 0 to 1.
  double radius = 0;
};

std::string HtmlText(std::string_view text, size_t most_bytes = 400) {
  std::string shown(text.substr(0, most_bytes));
  while (!IsUtf8(shown)) shown.pop_back();
  return absl::StrReplaceAll(shown, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}) +
         (shown.size() < text.size() ? "…" : "");
}

std::string HtmlTable(const std::vector<std::vector<std::string>>& rows, std::string_view style) {
  std::string html = absl::StrCat(R"(<div class="table )", style, R"("><table>)");
  for (const auto& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row)
      absl::StrAppend(&html, &row == rows.data() ? "<th>" : "<td>", HtmlText(cell));
    html += "\n";
  }
  return html + "</table></div>\n";
}

std::vector<PlotPoint> Reliability(const Evaluation& evaluation) {
  std::vector<PlotPoint> points;
  for (const ConfidenceBin& bin : BinByConfidence(evaluation.judged)) {
    const double share = bin.count / static_cast<double>(evaluation.judged.size());
    if (bin.count > 0)
      points.push_back(
          {bin.confidence / bin.count, bin.right / bin.count, 2 + 8 * std::sqrt(share)});
  }
  return points;
}

std::vector<PlotPoint> RiskCoverage(const Evaluation& evaluation) {
  std::vector<std::pair<double, bool>> answers;
  answers.reserve(evaluation.judged.size());
  for (const Judged& answer : evaluation.judged)
    answers.emplace_back(answer.Confidence(), answer.Choice() != answer.label);
  std::ranges::stable_sort(answers, std::greater(), &std::pair<double, bool>::first);
  std::vector<PlotPoint> points;
  double wrong = 0;
  for (size_t count = 1; count <= answers.size(); ++count) {
    wrong += answers[count - 1].second ? 1 : 0;
    if (count * 50 / answers.size() > (count - 1) * 50 / answers.size())
      points.push_back({static_cast<double>(count) / static_cast<double>(answers.size()),
                        wrong / static_cast<double>(count)});
  }
  return points;
}

std::string UnitPlot(std::span<const Evaluation> evaluations,
                     std::vector<PlotPoint> (*curve)(const Evaluation&), const char* title,
                     const char* across, const char* up) {
  const auto x = [](double value) { return 50 + 250 * value; };
  const auto y = [](double value) { return 280 - 250 * value; };
  std::string svg = absl::StrFormat(
      R"svg(<svg viewBox="0 0 320 320" role="img"><text x="50" y="16" font-weight="bold">%s</text><text x="175" y="314" text-anchor="middle">%s</text><text transform="translate(14 155) rotate(-90)" text-anchor="middle">%s</text>)svg",
      title, across, up);
  for (const double tick : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    absl::StrAppendFormat(
        &svg,
        R"(<path d="M%g 30V280M50 %gH300" stroke="#d8dde4"/><text x="%g" y="296" text-anchor="middle">%g</text><text x="44" y="%g" text-anchor="end">%g</text>)",
        x(tick), y(tick), x(tick), tick, y(tick) + 4, tick);
  }
  if (curve == Reliability)
    svg += R"(<path d="M50 280L300 30" stroke="#8a93a0" stroke-dasharray="4"/>)";
  for (size_t i = 0; i < evaluations.size(); ++i) {
    const char* colour = kLineColours[evaluations.size() == 1 ? 1 : i];
    std::string line;
    for (const PlotPoint& point : curve(evaluations[i])) {
      absl::StrAppendFormat(&line, "%.1f,%.1f ", x(point.x), y(point.y));
      absl::StrAppendFormat(&svg, R"(<circle cx="%.1f" cy="%.1f" r="%.1f" fill="%s"/>)", x(point.x),
                            y(point.y), point.radius, colour);
    }
    absl::StrAppendFormat(
        &svg,
        R"(<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/><text x="%d" y="16" fill="%s">%s</text>)",
        line, colour, 205 + 35 * i, colour, evaluations[i].name);
  }
  return svg + "</svg>\n";
}

std::vector<std::vector<std::string>> WorstMistakes(const Evaluation& evaluation) {
  std::vector<std::pair<double, size_t>> wrong;
  for (size_t i = 0; i < evaluation.judged.size(); ++i) {
    const Judged& answer = evaluation.judged[i];
    if (answer.Choice() != answer.label) wrong.emplace_back(answer.probabilities[answer.label], i);
  }
  std::ranges::sort(wrong);
  wrong.resize(std::min(wrong.size(), kWorstMistakes));
  std::vector<std::vector<std::string>> rows = {{"Line", "Question", "Label", "Answer", "State"}};
  for (const auto& [probability, i] : wrong) {
    const CaseReading& reading = evaluation.readings[i];
    const auto named = [&](size_t outcome) {
      return absl::StrFormat("%s (%.3f)", reading.question().NameOf(outcome),
                             reading.probabilities[outcome]);
    };
    rows.push_back({absl::StrCat(reading.labelled->line), reading.question().id,
                    named(reading.label()), named(evaluation.judged[i].Choice()),
                    reading.labelled->state});
  }
  return rows;
}

}  // namespace

std::string FormatEvaluationsAsHtml(const std::string& model,
                                    std::span<const Evaluation> evaluations) {
  std::string html = absl::StrCat(kReportHead, "<h1>", HtmlText(model), "</h1>\n");
  html += UnitPlot(evaluations, Reliability, "Reliability",
                   "Confidence (dots grow with their answers)", "Share right");
  html += UnitPlot(evaluations, RiskCoverage, "Risk and coverage",
                   "Share answered, most confident first", "Share wrong");
  for (const Evaluation& evaluation : evaluations) {
    absl::StrAppend(&html, "<h2>Scores, ", evaluation.name, ", with 95% intervals</h2>\n",
                    HtmlTable(ScoreTable(evaluation), "scores"));
    for (const std::string& remark : ScoreRemarks(evaluation))
      absl::StrAppend(&html, "<p>", HtmlText(remark), "</p>\n");
  }
  absl::StrAppend(&html, "<h2>Acting on the answers</h2>\n",
                  HtmlTable(ActionTable(evaluations.back()), "actions"));
  for (const QuestionScores& question : evaluations.back().questions)
    absl::StrAppend(&html, "<h3>", HtmlText(question.id), "</h3>\n",
                    HtmlTable(ClassTable(question.actions), "actions"));
  absl::StrAppend(&html, "<h2>The worst mistakes, ", evaluations.back().name, "</h2>\n",
                  HtmlTable(WorstMistakes(evaluations.back()), "mistakes"));
  return html;
}

}  // namespace canvass
