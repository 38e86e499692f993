// Reads a file of states with the true answers to their questions.
#pragma once

#include <string>
#include <vector>

#include "common/config/settings.h"
#include "learn/cases/names.h"
#include "learn/cases/rows.h"
#include "scheduler/decision/state_shape.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct CaseOptions {
  InputOptions input;
  std::map<std::string, std::string> label_map;  // By "LABEL" or "QUESTION:LABEL".
  int limit = 0;                                 // If positive, a seeded sample of this many cases.
  int seed = 0;
  bool unlabelled = false;  // If so, every question is kept, and its label means nothing.
};

struct LabelledCase {
  int64_t line = 0;
  std::string id;                   // Its row's, or else "line N".
  v1::AnswerRequest request;        // With only the questions that have a label.
  std::string state;                // As the model reads it.
  std::vector<Question> questions;  // With one for each label of a multi question.
  std::vector<size_t> labels;       // For each question, the index of its true outcome.

  // Equal for repeats of a state, even if they differ in letter case or spacing.
  std::string StateKey() const { return LooseName(state); }
};

// All the cases, whatever the limit. INVALID_ARGUMENT lists every bad row and unknown label. Rows
// with no label are left out.
absl::StatusOr<std::vector<LabelledCase>> ReadCases(const CaseOptions& options,
                                                    const RequestLimits& limits);

// Gives each state that shape. INVALID_ARGUMENT lists the lines of `file` that cannot have it.
absl::Status FitStates(const StateShape& shape, const std::string& file,
                       std::span<LabelledCase> cases);

// In the order of the file.
std::vector<LabelledCase> SampleCases(std::vector<LabelledCase> cases, const CaseOptions& options);

}  // namespace canvass
