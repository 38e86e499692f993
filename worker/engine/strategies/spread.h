// Sums over a whole softmax.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace canvass {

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
