// How good a set of probabilities is.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

namespace canvass {

// One answer beside its truth.
struct Judged {
  static constexpr int kNo = 1;

  int64_t state = 0;  // The answers about one state are resampled together.
  std::vector<double> probabilities;
  std::vector<int> classes;  // Of the outcomes, by which F1 and AUROC join different answers.
  size_t label = 0;

  // The first of the likeliest outcomes.
  size_t Choice() const;
  double Confidence() const { return probabilities[Choice()]; }
};

enum Score { kAccuracy, kF1, kAuroc, kLogLoss, kBrier, kEce, kNumScores };
inline constexpr std::array<std::string_view, kNumScores> kScoreKeys = {
    "accuracy", "f1", "auroc", "log_loss", "brier", "ece"};
inline constexpr std::array<std::string_view, kNumScores> kScoreTitles = {
    "Accuracy", "F1", "AUROC", "Log loss", "Brier", "ECE"};

struct ScoreEstimate {
  double value, low, high;  // With its 95% bootstrap interval. NaN where it is undefined.
};

struct Scores {
  std::array<ScoreEstimate, kNumScores> each;
  // The ECE that a perfectly calibrated predictor of these confidences stays under, 19 times in 20.
  double chance_ece;
};

// F1 and AUROC are of yes if all the answers are yes/no, and otherwise means over the classes.
// `answers` must not be empty.
Scores ScoreAnswers(std::span<const Judged> answers);

// The answers whose confidence lies in one tenth of the range.
struct ConfidenceBin {
  int count = 0;
  double confidence = 0, right = 0;  // Sums.
};
std::array<ConfidenceBin, 10> BinByConfidence(std::span<const Judged> answers);

}  // namespace canvass
