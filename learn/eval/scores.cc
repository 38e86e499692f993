#include "learn/eval/scores.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace canvass {
namespace {

size_t BinOf(double confidence) {
  return std::min<size_t>(9, static_cast<size_t>(confidence * 10));
}

double Ece(std::span<const ConfidenceBin> bins) {
  double gap = 0;
  double count = 0;
  for (const ConfidenceBin& bin : bins) {
    gap += std::abs(bin.confidence - bin.right);
    count += bin.count;
  }
  return gap / count;
}

// Of the numbers among `values`.
double Quantile(std::vector<double> values, double share) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(values);
  return values.empty() ? NAN : values[std::lround(share * static_cast<double>(values.size() - 1))];
}

double MeanOfNumbers(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Scores the same answers under any weights, so that a resample sorts nothing.
class Scorer {
 public:
  explicit Scorer(std::span<const Judged> answers) {
    std::map<int64_t, size_t> states;
    for (const Judged& answer : answers) {
      const size_t state = states.emplace(answer.state, states.size()).first->second;
      double squares = 0;
      for (size_t i = 0; i < answer.classes.size(); ++i) {
        squares += std::pow(answer.probabilities[i] - (i == answer.label ? 1 : 0), 2);
        ranked_.resize(std::max<size_t>(ranked_.size(), answer.classes[i] + 1));
        ranked_[answer.classes[i]].push_back({answer.probabilities[i], state, i == answer.label});
      }
      items_.push_back({state, answer.classes[answer.Choice()], answer.classes[answer.label],
                        answer.Confidence(),
                        -std::log(std::max(answer.probabilities[answer.label], 1e-15)),
                        answer.classes.size() == 2 ? squares / 2 : squares});
    }
    num_states_ = states.size();
    for (std::vector<Ranked>& ranked : ranked_) std::ranges::sort(ranked, {}, &Ranked::probability);
  }

  size_t num_states() const { return num_states_; }

  // `weights` has one for each state.
  std::array<double, kNumScores> Under(std::span<const int> weights) const {
    std::array<double, kNumScores> scores{};
    std::array<ConfidenceBin, 10> bins;
    std::vector<double> hits(ranked_.size()), mentions(ranked_.size());
    double total = 0;
    for (const Item& item : items_) {
      const int weight = weights[item.state];
      const int right = item.chosen == item.truth ? weight : 0;
      total += weight;
      scores[kAccuracy] += right;
      scores[kLogLoss] += weight * item.log_loss;
      scores[kBrier] += weight * item.brier;
      ConfidenceBin& bin = bins[BinOf(item.confidence)];
      bin = {bin.count + weight, bin.confidence + weight * item.confidence, bin.right + right};
      hits[item.truth] += right;
      mentions[item.truth] += weight;
      mentions[item.chosen] += weight;
    }
    for (double& score : scores) score /= total;
    scores[kEce] = Ece(bins);
    std::vector<double> f1s, aurocs;
    const bool only_yes_no = std::ssize(ranked_) == Judged::kNo + 1;
    for (size_t i = 0; i < (only_yes_no ? 1 : ranked_.size()); ++i) {
      f1s.push_back(2 * hits[i] / mentions[i]);
      aurocs.push_back(Auroc(ranked_[i], weights));
    }
    scores[kF1] = MeanOfNumbers(f1s);
    scores[kAuroc] = MeanOfNumbers(aurocs);
    return scores;
  }

  double EceByChance(std::mt19937_64& random) const {
    std::array<ConfidenceBin, 10> bins;
    for (const Item& item : items_) {
      ConfidenceBin& bin = bins[BinOf(item.confidence)];
      const bool right = static_cast<double>(random() >> 11) * 0x1p-53 < item.confidence;
      bin = {bin.count + 1, bin.confidence + item.confidence, bin.right + (right ? 1 : 0)};
    }
    return Ece(bins);
  }

 private:
  struct Item {
    size_t state;
    int chosen, truth;
    double confidence, log_loss, brier;
  };
  struct Ranked {
    double probability;
    size_t state;
    bool truth;
  };

  static double Auroc(std::span<const Ranked> ranked, std::span<const int> weights) {
    double positives = 0, negatives = 0, pairs = 0;
    for (size_t i = 0; i < ranked.size();) {
      std::array<double, 2> tied{};  // Negatives and positives.
      for (const double level = ranked[i].probability;
           i < ranked.size() && ranked[i].probability == level; ++i)
        tied[ranked[i].truth ? 1 : 0] += weights[ranked[i].state];
      pairs += tied[1] * (negatives + tied[0] / 2);
      negatives += tied[0];
      positives += tied[1];
    }
    return pairs / (positives * negatives);
  }

  std::vector<Item> items_;
  std::vector<std::vector<Ranked>> ranked_;  // By class.
  size_t num_states_;
};

}  // namespace

size_t Judged::Choice() const {
  return std::ranges::max_element(probabilities) - probabilities.begin();
}

Scores ScoreAnswers(std::span<const Judged> answers) {
  constexpr int kResamples = 1000;
  const Scorer scorer(answers);
  std::mt19937_64 random(0);
  std::array<std::vector<double>, kNumScores> resampled;
  std::vector<double> by_chance;
  for (int round = 0; round < kResamples; ++round) {
    std::vector<int> weights(scorer.num_states());
    for (size_t i = 0; i < weights.size(); ++i) ++weights[random() % weights.size()];
    const auto values = scorer.Under(weights);
    for (int i = 0; i < kNumScores; ++i) resampled[i].push_back(values[i]);
    by_chance.push_back(scorer.EceByChance(random));
  }
  Scores scores{.chance_ece = Quantile(by_chance, 0.95)};
  const auto values = scorer.Under(std::vector(scorer.num_states(), 1));
  for (int i = 0; i < kNumScores; ++i)
    scores.each[i] = {values[i], Quantile(resampled[i], 0.025), Quantile(resampled[i], 0.975)};
  return scores;
}

std::array<ConfidenceBin, 10> BinByConfidence(std::span<const Judged> answers) {
  std::array<ConfidenceBin, 10> bins;
  for (const Judged& answer : answers) {
    ConfidenceBin& bin = bins[BinOf(answer.Confidence())];
    bin = {bin.count + 1, bin.confidence + answer.Confidence(),
           bin.right + (answer.Choice() == answer.label ? 1 : 0)};
  }
  return bins;
}

}  // namespace canvass
