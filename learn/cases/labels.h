// Finds the outcome that a label names, however it is typed.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "learn/cases/names.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// Reads the labels of one question.
class LabelReader {
 public:
  // `labels` are all that the file has for it. They settle whether a number is a level's place or
  // the number that the level's own text starts with.
  LabelReader(const Question& question, const std::set<std::string>& labels);

  // The index of the outcome. INVALID_ARGUMENT says what the question takes.
  absl::StatusOr<size_t> Read(const std::string& label) const;

 private:
  void NumberLevels(const Question& question, const std::set<std::string>& labels);

  std::string id_;
  std::vector<std::string> shown_;  // For each outcome, a label for messages.
  std::vector<size_t> outcomes_;    // For each of `spellings_`.
  std::optional<NameIndex> spellings_;
  std::vector<std::optional<double>> numbers_;  // For each outcome, the number that names it.
  bool places_count_ = false;                   // Whether a level's place names it too.
  bool in_doubt_ = false;                       // Whether a number could mean either.
};

// For each of the questions of one multi question, whether `cell` names its label. The cell is a
// JSON array, "none", or names with commas, semicolons, bars or line breaks between them.
absl::StatusOr<std::vector<bool>> ReadLabelList(std::span<const Question> questions,
                                                const std::string& cell);

}  // namespace canvass
