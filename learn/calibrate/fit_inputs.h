// Prepares cases and answers for fitting, alike for `canvass calibrate` and `canvass distill`.
#pragma once

#include "learn/calibrate/fit.h"
#include "learn/replies/readings.h"

namespace canvass {

// INVALID_ARGUMENT unless all the cases are read in one layout, with the same rotations.
absl::Status CheckOneLayout(std::span<const LabelledCase> cases);

// Finds what the states of `file` have in common, and gives each that shape.
absl::StatusOr<StateShape> ShapeStates(const std::string& file, std::span<LabelledCase> cases);

// The options for exact answers with nothing applied, and for mean states at those depths.
v1::Options RawReading(std::span<const int> mean_depth_percents);

// Equal for questions that ask the same, whatever their ids and the order of their options.
using ContentKey = std::pair<std::string, std::string>;
inline ContentKey ContentKeyOf(const Question& question) {
  return {OutcomesKey(question), question.instructions};
}

FitCase InNameOrder(const CaseReading& reading);

// With its outcomes in order of name, and their own order kept if the format may depend on it.
Question AsStored(Question question, const Binding& binding);

}  // namespace canvass
