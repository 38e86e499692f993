// Fits a correction to one question's labelled answers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scheduler/decision/calibration.h"

namespace canvass {

// One labelled answer, with its outcomes in the order of Question::ByName().
struct FitCase {
  std::vector<double> probabilities;
  std::span<const float> hidden;  // Empty if no head is to be tried.
  size_t label = 0;
  // If it is not empty, the fit is to these probabilities, and `label` is the likeliest outcome.
  std::vector<double> teacher;
  // The index of the first case that has the same prompt, if that is an earlier one. A repeat is
  // fitted, but is held out together with its original and adds nothing to a promise.
  std::optional<size_t> repeat_of;
};
using FitCases = std::vector<FitCase>;

// What is expected of a question before its own labels are seen.
struct FitPrior {
  double scale = 0.5;
  std::vector<double> biases;  // At the question's mean log probabilities. Empty for zeros.
};

// What questions with the same outcomes have in common, which steadies those with a rare label.
FitPrior FitSharedPrior(std::span<const FitCases* const> questions);

// The temperature's inverse. The cases may be of any questions.
double FitScale(std::span<const FitCase> cases);

struct FittedCorrection {
  Correction correction;
  FitCases held_out;  // Each case as corrected by a fit that did not see it.
};

// Picks a temperature, biases or a head by five-fold cross-validation. A head may also be fitted to
// the hidden states of `anchors`, which are never held out.
FittedCorrection FitCorrection(const FitCases& cases, const FitPrior& prior,
                               const FitCases& anchors = {});

// Fits a head to each question. Unless it is to use the cases' probabilities, its scale is 0.
std::vector<FittedCorrection> FitHeads(std::span<const FitCases> questions, bool use_probabilities);

double MeanLogLoss(std::span<const FitCase> cases);

}  // namespace canvass
