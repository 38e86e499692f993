#include "cli/plot.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace canvass {
namespace {

constexpr double kPanelWidth = 230;
constexpr double kPanelHeight = 220;
constexpr double kMargin = 60;
constexpr double kHeadingHeight = 100;
constexpr double kRowHeight = 315;
constexpr size_t kPanelsAcross = 3;

// Colours that stay apart for colour-blind readers.
const char* Colour(size_t strategy) {
  constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7"};
  return kColours[strategy % kColours.size()];
}

std::string SvgText(double x, double y, std::string_view text, std::string_view style = "") {
  return absl::StrFormat("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, style,
                         absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}));
}

std::string SvgLine(double x1, double y1, double x2, double y2, std::string_view colour,
                    int width = 1) {
  return absl::StrFormat(
      "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' stroke-width='%d'/>\n", x1, y1, x2,
      y2, colour, width);
}

// Both axes are logarithmic. The origin is its top left corner.
std::string Panel(const std::vector<StrategyCost>& costs, const Scenario& scenario) {
  // For each strategy that is allowed, its latency at each number of questions from one.
  std::map<std::string, std::vector<double>> lines;
  for (int n = 1; n <= Scenario::kMaxQuestions; ++n) {
    const Choice choice = scenario.ChoiceAt(costs, n).value_or(Choice());
    for (const Choice::Candidate& each : choice.candidates)
      lines[each.strategy].push_back(each.predicted_ms);
  }
  if (lines.empty()) return "";
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const auto& [strategy, ms] : lines) {
    low = std::min(low, std::floor(std::log10(ms.front())));
    high = std::max(high, std::floor(std::log10(ms.back())) + 1);
  }
  low = std::max(low, high - 9);
  const auto x = [](double questions) {
    return kPanelWidth * std::log(questions) / std::log(Scenario::kMaxQuestions);
  };
  const auto y = [&](double ms) {
    return kPanelHeight * (high - std::max(low, std::log10(ms))) / (high - low);
  };

  std::string svg = SvgText(0, -10, DescribeScenario(scenario), "font-weight='bold'");
  for (int decade = static_cast<int>(low); decade <= high; ++decade) {
    const double ms = std::pow(10, decade);
    svg += SvgLine(0, y(ms), kPanelWidth, y(ms), "#ddd");
    svg +=
        SvgText(-6, y(ms) + 4, ms < 1000 ? absl::StrCat(ms, " ms") : absl::StrCat(ms / 1000, " s"),
                "text-anchor='end'");
  }
  for (int questions = 1; questions <= Scenario::kMaxQuestions; questions *= 4) {
    svg += SvgLine(x(questions), 0, x(questions), kPanelHeight, "#ddd");
    svg +=
        SvgText(x(questions), kPanelHeight + 30, absl::StrCat(questions), "text-anchor='middle'");
  }
  svg += SvgText(kPanelWidth / 2, kPanelHeight + 48,
                 absl::StrCat("questions of ", Scenario::kQuestionTokens, " tokens"),
                 "text-anchor='middle'");
  for (size_t i = 0; i < costs.size(); ++i) {
    const std::vector<double>& ms = lines[costs[i].name];
    if (ms.empty()) continue;
    absl::StrAppend(&svg, "<polyline fill='none' stroke-width='2' stroke-opacity='0.8' stroke='",
                    Colour(i), "' points='");
    for (int n = Scenario::kMaxQuestions; n >= 1; n -= 1 + n / 16)
      absl::StrAppendFormat(&svg, "%.1f,%.1f ", x(n), y(ms[n - 1]));
    svg += "'/>\n";
  }
  // Each strip runs to the right edge, and the next covers the rest of it.
  for (const Crossover& crossover : Crossovers(costs, scenario)) {
    const auto cost = std::ranges::find(costs, crossover.strategy, &StrategyCost::name);
    const double from = x(crossover.questions);
    svg += SvgLine(from, kPanelHeight + 9, kPanelWidth, kPanelHeight + 9,
                   Colour(cost - costs.begin()), 8);
    if (crossover.questions == 1) continue;
    const double level = y(lines[crossover.strategy][crossover.questions - 1]);
    svg += SvgLine(from, level - 8, from, kPanelHeight + 13, "#333");
    svg += SvgText(from, level - 12, absl::StrCat(crossover.questions), "text-anchor='middle'");
  }
  return svg;
}

}  // namespace

std::string DescribeScenario(const Scenario& scenario) {
  if (scenario.joint)
    return absl::StrCat("Joint, known questions, state of ", scenario.state_tokens);
  return absl::StrCat(scenario.cached ? "Cached" : "New", " state of ", scenario.state_tokens,
                      " tokens");
}

std::string PlotCrossovers(std::span<const Profile> profiles) {
  constexpr double kColumnWidth = kMargin + kPanelWidth + 10;
  std::string svg;
  double top = 0;
  for (const Profile& profile : profiles) {
    svg += SvgText(kMargin, top + 28, profile.model, "font-size='16' font-weight='bold'");
    svg += SvgText(kMargin, top + 48, profile.device);
    svg +=
        SvgText(kMargin, top + 66,
                "Lines are predicted latency. The strip under each panel is the strategy chosen.");
    double left = kMargin;
    for (size_t i = 0; i < profile.strategies.size(); ++i, left += 150) {
      svg += SvgLine(left, top + 84, left + 20, top + 84, Colour(i), 4) +
             SvgText(left + 26, top + 88, profile.strategies[i].name);
    }
    top += kHeadingHeight;
    const std::vector<Scenario> scenarios = ScenariosFor(profile.strategies);
    for (size_t i = 0; i < scenarios.size(); ++i) {
      const size_t column = i % kPanelsAcross;
      if (column == 0) top += kRowHeight;
      absl::StrAppendFormat(&svg, "<g transform='translate(%.0f,%.0f)'>\n%s</g>\n",
                            kMargin + kColumnWidth * static_cast<double>(column),
                            top - kRowHeight + 30, Panel(profile.strategies, scenarios[i]));
    }
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' font-family='sans-serif' "
      "font-size='12'>\n"
      "<title>Predicted latency of each strategy</title>\n<rect width='100%%' height='100%%' "
      "fill='white'/>\n%s</svg>\n",
      kColumnWidth * kPanelsAcross + 20, top, svg);
}

}  // namespace canvass
