// Between probabilities and logits.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace canvass {

inline double SafeLog(double probability) { return std::log(std::max(probability, 1e-30)); }

inline void ToProbabilities(std::span<double> logits) {
  const double top = std::ranges::max(logits);
  double total = 0;
  for (double& value : logits) total += value = std::exp(value - top);
  for (double& value : logits) value /= total;
}

inline size_t Likeliest(std::span<const double> probabilities) {
  return std::ranges::max_element(probabilities) - probabilities.begin();
}

}  // namespace canvass
