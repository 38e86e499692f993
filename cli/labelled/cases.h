// Reads a file of states with the true answers to their questions.
#pragma once

#include <string>
#include <vector>

#include "cli/batch/rows.h"
#include "common/settings.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct CaseOptions {
  InputOptions input;
  int limit = 0;  // If positive, a seeded sample of this many cases.
  int seed = 0;
};

struct LabelledCase {
  int64_t line = 0;
  v1::AnswerRequest request;  // With only the questions that have a label.
  std::string state;          // As the model reads it.
  std::vector<Question> questions;
  std::vector<size_t> labels;  // For each question, the index of its true outcome.
};

// INVALID_ARGUMENT names the line of a bad row or an unknown label. Rows with no label are left
// out.
absl::StatusOr<std::vector<LabelledCase>> ReadCases(const InputOptions& options,
                                                    const RequestLimits& limits);

// Before long work: that `path`, unless empty, can be written and is none of the inputs.
absl::Status CheckOutput(const std::string& path, const InputOptions& input);

// In the order of the file.
std::vector<LabelledCase> SampleCases(std::vector<LabelledCase> cases, const CaseOptions& options);

}  // namespace canvass
