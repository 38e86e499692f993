// The words that states and questions are put in. docs/prompts.md has the measurements behind them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/prompt/question.h"

namespace canvass {

// The user's message is WordState() followed by WordedQuestion::text. They meet after a line break
// and before punctuation, where no tokenizer merges, so that each can be encoded alone.
std::string WordState(std::string_view state);

struct WordedQuestion {
  std::string text;
  std::vector<std::vector<std::string>> labels;  // For each outcome, the ways of saying it.
};

// Our own beginning of the model's reply, which the labels follow.
std::string_view ReplyStart(Question::Kind kind);

// The order of a choice's options does not affect `text`.
WordedQuestion WordQuestion(const Question& question);

}  // namespace canvass
