#include "learn/calibrate/thresholds.h"

#include <algorithm>

namespace canvass {
namespace {

struct Act {
  double probability;
  bool right;
};

// Likeliest first.
std::vector<Act> ActsOn(const FitCases& cases, Question::Kind kind) {
  std::vector<Act> acts;
  for (const FitCase& one : cases) {
    const size_t chosen =
        kind == Question::Kind::kYesNo
            ? 0
            : std::ranges::max_element(one.probabilities) - one.probabilities.begin();
    acts.push_back({ActingProbability(kind, one.probabilities), chosen == one.label});
  }
  std::ranges::sort(acts, std::greater(), &Act::probability);
  return acts;
}

// The conformal quantile of `values`: a new one is below it at most this often.
double LowQuantile(std::vector<double> values, double rate) {
  std::ranges::sort(values);
  const auto rank = static_cast<size_t>(rate * static_cast<double>(values.size() + 1) + 1e-9);
  return rank == 0 ? 0 : values[std::min(rank, values.size()) - 1];
}

}  // namespace

double SetFloor(const FitCases& cases, double error_rate) {
  std::vector<double> truths;
  for (const FitCase& one : cases) truths.push_back(one.probabilities[one.label]);
  return LowQuantile(truths, error_rate);
}

std::optional<double> PrecisionThreshold(const FitCases& cases, Question::Kind kind,
                                         double precision) {
  const std::vector<Act> acts = ActsOn(cases, kind);
  std::optional<double> threshold;
  double right = 0;
  for (size_t i = 0; i < acts.size(); ++i) {
    right += acts[i].right ? 1 : 0;
    const bool tied = i + 1 < acts.size() && acts[i + 1].probability == acts[i].probability;
    if (!tied && right >= precision * static_cast<double>(i + 1)) threshold = acts[i].probability;
  }
  return threshold;
}

std::optional<double> RecallThreshold(const FitCases& cases, Question::Kind kind, double recall) {
  std::vector<double> rights;
  for (const Act& act : ActsOn(cases, kind)) {
    if (act.right) rights.push_back(act.probability);
  }
  return rights.empty() ? std::nullopt : std::optional(LowQuantile(rights, 1 - recall));
}

}  // namespace canvass
