// Fits a set's probes, and chooses their depth and when they escalate.
#pragma once

#include "learn/calibrate/fit.h"
#include "learn/replies/readings.h"

namespace canvass {

struct CascadeOptions {
  std::optional<double> max_loss;  // If it is not set, there are no probes.
  std::vector<int> depth_percents = {10, 25, 50};

  // INVALID_ARGUMENT if no probe could keep the promise with so few different states.
  absl::Status CheckEnough(std::span<const LabelledCase> cases) const;
};

// One question's answer about one state. Its outcomes are in order of name.
struct CascadeCase {
  const CaseReading* reading;
  FitCase target;      // Only its label and its teacher count.
  size_t full_answer;  // What the full reading gives.
};

// Adds the cascade to `calibration`, and probes to each of `entries`. `cases` has those of each
// entry with no repeats, and `readings` their mean states. If `against_labels`, a loss is a wrong
// answer where the full reading is right. Otherwise it is any answer that is not the target.
// Returns a report.
absl::StatusOr<std::string> FitCascade(const CascadeOptions& options, bool against_labels,
                                       const Readings& readings,
                                       std::span<const std::vector<CascadeCase>> cases,
                                       std::span<QuestionCalibration> entries,
                                       Calibration& calibration);

}  // namespace canvass
