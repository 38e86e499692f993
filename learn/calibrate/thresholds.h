// Turns target error rates into thresholds, from held-out answers.
#pragma once

#include <optional>

#include "learn/calibrate/fit.h"

namespace canvass {

// The conformal floor: the true outcome of a new case falls below it at most this often. It is 0,
// which admits every outcome, if there are too few cases to promise that.
double SetFloor(const FitCases& cases, double error_rate);

// A floor on the highest probability, such that with 90% confidence the answers that reach it are
// wrong at most `max_error` of the time.
struct AnswerFloor {
  double floor = 2;  // Nothing reaches it, if nothing can be promised.
  int answered = 0;  // Of the cases.
  // If that is 0: about how many cases like these would do, or 0 if no number would.
  int cases_needed = 0;
};
AnswerFloor FindAnswerFloor(const FitCases& cases, double max_error);

// Acting means saying yes, or else taking the likeliest outcome. Recall is the share of the cases
// in which that is right that reach the threshold.

// The lowest with this precision. Nothing if none has it.
std::optional<double> PrecisionThreshold(const FitCases& cases, Question::Kind kind,
                                         double precision);
// The highest with this recall.
std::optional<double> RecallThreshold(const FitCases& cases, Question::Kind kind, double recall);

}  // namespace canvass
