// Tells whether a state is like those that a question was fitted on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace canvass {

// It goes by the cosine distance from a hidden state to the nearest of those of the labelled cases.
// Each is standardised, and then folded to kSketchSize numbers with fixed signs, to keep files
// small.
struct Familiarity {
  static constexpr size_t kSketchSize = 256;

  // It keeps up to `most_cases`, evenly spread. `false_rate` of the states like the cases will be
  // called unfamiliar. `familiar` gets what each case would be called, had it not been kept.
  static Familiarity Fit(std::span<const std::span<const float>> cases, size_t most_cases,
                         double false_rate, std::vector<bool>& familiar);

  // `hidden` must be of the size of `mean`.
  bool Knows(std::span<const float> hidden) const;

  std::vector<float> mean, factors;
  std::vector<int8_t> sketches;  // [cases, kSketchSize]
  double max_distance = 0;
  // Whether some case was blank. If none was, a blank state is unfamiliar however near it lies.
  bool has_blank = false;
};

}  // namespace canvass
