#include "learn/eval/comparison.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace canvass {
namespace {

struct CaseSum {
  double difference = 0;
  int answers = 0;
};

ScoreEstimate MeanDifference(const std::map<int64_t, CaseSum>& by_line) {
  constexpr int kResamples = 1000;
  if (by_line.empty()) return {NAN, NAN, NAN};
  std::vector<CaseSum> cases;
  cases.reserve(by_line.size());
  for (const auto& [line, sum] : by_line) cases.push_back(sum);
  const auto mean = [&](auto pick) {
    CaseSum total;
    for (size_t i = 0; i < cases.size(); ++i) {
      const CaseSum& one = cases[pick(i)];
      total = {total.difference + one.difference, total.answers + one.answers};
    }
    return total.difference / total.answers;
  };
  std::mt19937_64 random(0);
  std::vector<double> means(kResamples);
  for (double& one : means) one = mean([&](size_t /*i*/) { return random() % cases.size(); });
  std::ranges::sort(means);
  return {mean(std::identity()), means[kResamples / 40], means[kResamples - 1 - kResamples / 40]};
}

}  // namespace

Comparison Compare(const Evaluation& first, const Evaluation& other, std::string against) {
  std::map<std::pair<int64_t, size_t>, size_t> places;
  for (const CaseReading& reading : other.readings)
    places.try_emplace({reading.labelled->line, reading.index}, places.size());
  const auto right = [](const Judged& one) { return one.Choice() == one.label ? 1 : 0; };
  const auto loss = [](const Judged& one) {
    return -std::log(std::max(one.probabilities[one.label], 1e-15));
  };
  Comparison comparison{std::move(against)};
  std::map<int64_t, CaseSum> accuracy, log_loss;
  for (size_t i = 0; i < first.readings.size(); ++i) {
    const CaseReading& reading = first.readings[i];
    const int64_t line = reading.labelled->line;
    const auto place = places.find({line, reading.index});
    if (place == places.end()) continue;
    const Judged& ours = first.judged[i];
    const Judged& theirs = other.judged[place->second];
    ++comparison.answers;
    accuracy[line].difference += right(ours) - right(theirs);
    log_loss[line].difference += loss(ours) - loss(theirs);
    log_loss[line].answers = ++accuracy[line].answers;
    Comparison::Flip flip{reading.labelled->id, reading.question().id,
                          reading.question().NameOf(reading.label()), ActionOf(reading),
                          ActionOf(other.readings[place->second])};
    if (flip.action != flip.other_action) comparison.flips.push_back(std::move(flip));
  }
  comparison.accuracy = MeanDifference(accuracy);
  comparison.log_loss = MeanDifference(log_loss);
  return comparison;
}

}  // namespace canvass
