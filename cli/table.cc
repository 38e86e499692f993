#include "cli/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/unicode.h"
#include "scheduler/api/fields.h"

namespace canvass {
namespace {

constexpr size_t kMaxOptionRows = 8;
constexpr int kMaxNameColumns = 40;
constexpr int kBarColumns = 24;

struct Row {
  std::string name;
  double probability;
};

struct Block {
  std::string title;
  std::vector<Row> rows;
};

// `text` with no control characters, cut to `columns`.
std::string OneLine(std::string text, int columns) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; }, ' ');
  if (DisplayWidth(text) <= columns) return text;
  text.resize(std::min<size_t>(text.size(), size_t{4} * columns));
  while (!IsUtf8(text) || DisplayWidth(text) >= columns) text.pop_back();
  return text + "…";
}

const std::string& Source(const v1::Content& content) {
  return content.has_json() ? content.json() : content.text();
}

std::string Bar(double probability) {
  constexpr std::array kEighths = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  const auto eighths = static_cast<int>(std::lround(probability * kBarColumns * 8));
  std::string bar;
  for (int i = 0; i < kBarColumns; ++i) bar += kEighths[std::clamp(eighths - 8 * i, 0, 8)];
  return bar;
}

std::vector<Row> LikeliestOptions(const v1::ChoiceAnswer& answer) {
  std::vector<Row> rows;
  for (const v1::OptionProbability& option : answer.probabilities()) {
    rows.push_back({option.name(), option.probability()});
  }
  std::ranges::stable_sort(rows, std::greater<>(), &Row::probability);
  if (rows.size() > kMaxOptionRows) {
    Row others{absl::StrCat("(", rows.size() - kMaxOptionRows + 1, " others)"), 0};
    for (; rows.size() >= kMaxOptionRows; rows.pop_back())
      others.probability += rows.back().probability;
    rows.push_back(others);
  }
  return rows;
}

Block Describe(const v1::Question& question, const v1::Answer& answer) {
  Block block;
  std::string verdict;
  if (answer.has_yes_no()) {
    const double yes = answer.yes_no().probability();
    block.rows = {{"yes", yes}, {"no", 1 - yes}};
    verdict = yes >= 0.5 ? "yes" : "no";
  } else if (answer.has_choice()) {
    block.rows = LikeliestOptions(answer.choice());
    verdict =
        absl::StrFormat("%s (confidence %.2f)", OneLine(answer.choice().choice(), kMaxNameColumns),
                        answer.choice().confidence());
  } else if (answer.has_multi()) {
    for (const v1::Answer& label : answer.multi().labels())
      block.rows.push_back({label.id(), label.yes_no().probability()});
    std::ranges::stable_sort(block.rows, std::greater<>(), &Row::probability);
    const auto& selected = answer.multi().selected();
    verdict = selected.empty() ? "(no label)" : OneLine(absl::StrJoin(selected, ", "), 200);
  } else {
    const v1::ScoreAnswer& score = answer.score();
    for (int i = 0; i < score.probabilities_size(); ++i) {
      block.rows.push_back(
          {absl::StrCat(i, " ", Source(question.score().levels(i))), score.probabilities(i)});
    }
    verdict = absl::StrFormat("%.2f of %d (confidence %.2f)", score.score(),
                              score.probabilities_size() - 1, score.confidence());
  }
  if (answer.calibration().abstain()) verdict += ", abstaining as " + answer.calibration().reason();
  if (answer.calibration().method() == "uncalibrated") verdict += ", uncalibrated";
  if (const std::string& miss = answer.calibration().near_miss(); !miss.empty())
    verdict += "\n  It resembles " + OneLine(miss, 200) + ".";
  const std::string& asked = Source(question.instructions());
  block.title = absl::StrCat(OneLine(question.id() + (asked.empty() ? "" : ": " + asked), 100),
                             " → ", verdict);
  for (Row& row : block.rows) row.name = OneLine(row.name, kMaxNameColumns);
  return block;
}

}  // namespace

std::string FormatTable(const v1::AnswerRequest& request, const v1::AnswerResponse& response) {
  std::vector<Block> blocks;
  int width = 0;
  for (int i = 0; i < response.answers_size(); ++i) {
    blocks.push_back(Describe(request.questions(i), response.answers(i)));
    for (const Row& row : blocks.back().rows) width = std::max(width, DisplayWidth(row.name));
  }
  std::string table;
  for (const Block& block : blocks) {
    absl::StrAppend(&table, block.title, "\n");
    for (const Row& row : block.rows) {
      absl::StrAppendFormat(&table, "  %s%s  %s %5.1f%%\n", row.name,
                            std::string(width - DisplayWidth(row.name), ' '), Bar(row.probability),
                            100 * row.probability);
    }
    table += "\n";
  }
  const v1::Trace& trace = response.trace();
  absl::StrAppendFormat(&table, "%s, %s, %d tokens (%d cached), %.0f ms\n",
                        response.model().substr(0, response.model().rfind('@')),
                        StrategyName(trace.strategy()) +
                            (trace.consistency() == v1::CONSISTENCY_JOINT ? " (joint)" : ""),
                        response.usage().input_tokens(), trace.cached_tokens(), trace.compute_ms());
  return table;
}

}  // namespace canvass
