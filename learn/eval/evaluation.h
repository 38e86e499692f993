// Scores readings for each question, and for all together.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "learn/eval/actions.h"
#include "learn/eval/scores.h"
#include "learn/replies/readings.h"

namespace canvass {

struct QuestionScores {
  std::string id;
  size_t answers = 0;
  Scores scores;
  Actions actions;
  // Of giving each question its commonest label, and its label rates, over the whole file.
  double majority_accuracy = 0, prior_log_loss = 0;
  // Means over the answers that have them: "outside_labels", "disagreement", "coverage",
  // "set_size" and "abstained".
  std::map<std::string, double> notes;
};

struct Evaluation {
  std::string name;  // "raw", "calibrated" or "served".
  std::vector<CaseReading> readings;
  std::vector<Judged> judged;  // One for each reading.
  std::vector<QuestionScores> questions;
  QuestionScores all;
};

// `file` is every case, sampled or not.
Evaluation Evaluate(std::string name, std::vector<CaseReading> readings,
                    std::span<const LabelledCase> file);

}  // namespace canvass
