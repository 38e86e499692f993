// Compares two ways of answering the same cases.
#pragma once

#include "learn/eval/evaluation.h"

namespace canvass {

// Over the answers that both have.
struct Comparison {
  struct Flip {
    std::string id, question, label, action, other_action;
  };

  std::string against;
  int answers = 0;
  // The first's less the other's, with intervals from resampling whole cases in pairs.
  ScoreEstimate accuracy{}, log_loss{};
  std::vector<Flip> flips;  // Where they would act differently.
};

Comparison Compare(const Evaluation& first, const Evaluation& other, std::string against);

}  // namespace canvass
