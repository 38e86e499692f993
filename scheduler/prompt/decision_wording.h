// Puts states and questions into a decision format's words.
#pragma once

#include <span>

#include "scheduler/prompt/decision_format.h"

namespace canvass {

// A part of a prompt that is tokenized alone.
struct Piece {
  std::string text;
  bool is_control = false;  // If so, it is one of the tokenizer's added tokens.
  bool ends_option = false;
};

std::vector<Piece> WordDecisionState(const DecisionFormat& format, std::string_view state);

// What follows the state in one prompt.
struct DecisionRow {
  std::vector<Piece> pieces;
  std::vector<size_t> outcomes;  // In the order in which they are listed.
};

// Whether its rows are a yes/no question for each level, and not one for each rotation.
bool HasLevelsApart(const DecisionFormat& format, const Question& question);

// `format.codes` must be enough for the question, unless the format has a pointer head.
DecisionRow WordDecisionRow(const DecisionFormat& format, const Question& question, size_t row,
                            size_t rows);

}  // namespace canvass
