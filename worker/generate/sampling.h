// Draws tokens from logits.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "common/token_tree.h"
#include "worker/strategies/noise.h"

namespace canvass {

// The likeliest token at temperature 0, and otherwise a draw by the Gumbel-max trick.
inline Token Sample(std::span<const float> logits, double temperature, const Noise& noise) {
  if (temperature == 0)
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  Token best = 0;
  double best_score = -HUGE_VAL;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const double score = logits[token] - temperature * std::log(-std::log(noise.Uniform(token)));
    if (score <= best_score) continue;
    best = token;
    best_score = score;
  }
  return best;
}

// Of the softmax of some logits, at temperature 1.
struct Spread {
  double log_total = 0;  // The logarithm of the sum of their exponentials.
  double entropy = 0;

  explicit Spread(std::span<const float> logits) {
    const float top = std::ranges::max(logits);
    double total = 0;
    double moment = 0;
    for (const float logit : logits) {
      const double weight = std::exp(logit - top);
      total += weight;
      moment += weight * (logit - top);
    }
    log_total = top + std::log(total);
    entropy = std::log(total) - moment / total;
  }
};

}  // namespace canvass
