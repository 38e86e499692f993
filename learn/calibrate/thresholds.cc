#include "learn/calibrate/thresholds.h"

#include <algorithm>
#include <cmath>

#include "scheduler/decision/softmax.h"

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
    const size_t chosen = kind == Question::Kind::kYesNo ? 0 : Likeliest(one.probabilities);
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

// Whether so few errors rule out a true rate above `rate`, by an exact binomial test. Each of two
// sequences of tests gets half of the 10% that may be wrong.
bool RulesOut(int errors, int count, double rate) {
  double chance = 0;
  for (int k = 0; k <= errors; ++k) {
    chance += std::exp(std::lgamma(count + 1) - std::lgamma(k + 1) - std::lgamma(count - k + 1) +
                       k * std::log(rate) + (count - k) * std::log1p(-rate));
  }
  return chance <= 0.05;
}

// `errors[n]` is of the n surest cases.
int CasesNeeded(std::span<const int> errors, double rate) {
  const int count = static_cast<int>(errors.size()) - 1;
  const int half = (count + 1) / 2;
  for (int step = 1; step < 50 && half > 0; ++step) {
    const double scale = std::pow(1.1, step);
    const double sure = scale * half;
    // Even where none was seen, an error is to be expected.
    if (RulesOut(static_cast<int>(scale * errors[half]) + 1, static_cast<int>(sure), rate))
      return static_cast<int>(scale * count);
  }
  return 0;
}

}  // namespace

// This is fixed-sequence testing, as in Learn then Test (Angelopoulos et al., 2021). The surest
// cases are tested in ever larger numbers, until a test fails. One sequence starts with as few as
// could pass, and one with half, so that a single confident mistake does not end both.
AnswerFloor FindAnswerFloor(const FitCases& cases, double max_error) {
  const std::vector<Act> acts = ActsOn(cases, Question::Kind::kChoice);
  const int count = static_cast<int>(acts.size());
  std::vector<int> errors = {0};
  for (const Act& act : acts) errors.push_back(errors.back() + (act.right ? 0 : 1));
  // A test is most likely to pass at the least number that allows one more error.
  std::vector<int> steps;
  for (int n = 1, allowed = 0; n <= count; ++n) {
    const bool allows_more = RulesOut(allowed, n, max_error);
    if (allows_more || n == count) steps.push_back(n);
    if (allows_more) ++allowed;
  }
  AnswerFloor found;
  for (const int least : {0, count / 2}) {
    for (auto step = std::ranges::lower_bound(steps, least); step != steps.end(); ++step) {
      int n = *step;
      while (n < count && acts[n].probability == acts[n - 1].probability) ++n;
      if (!RulesOut(errors[n], n, max_error)) break;
      if (n > found.answered) found = {acts[n - 1].probability, n};
    }
  }
  if (found.answered == 0) found.cases_needed = CasesNeeded(errors, max_error);
  return found;
}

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
