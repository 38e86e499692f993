// The words that states and questions are put in. docs/prompts.md has the measurements behind them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/prompt/question.h"

namespace canvass {

// Calibrations are bound to this. Raise it with any change to what the model reads for a question.
inline constexpr int kPromptVersion = 1;

// The user's message is WordState() followed by WordedQuestion::text. They meet after a line break
// and before punctuation, where no tokenizer merges, so that each can be encoded alone.
std::string WordState(std::string_view state);

struct WordedQuestion {
  std::string text;
  std::vector<std::vector<std::string>> labels;  // For each outcome, the ways of saying it.
};

// Our own beginning of the model's reply, which the labels follow.
std::string_view ReplyStart(Question::Kind kind);

// The order of a choice's options does not affect `text`. They are listed by name, starting from
// number `first_option`. For a question that comes first, WordStateLast() follows the text.
WordedQuestion WordQuestion(const Question& question, size_t first_option = 0);
std::string WordStateLast(std::string_view state);

// The user's message for a generation about a state follows WordState() too.
std::string WordPromptAfterState(std::string_view prompt);

// On a joint canvas an answer is one token, so a choice's options get a letter each.
inline constexpr int kMaxJointOptions = 26;

struct JointWording {
  // A line of the reply, whose label follows `lead` and a space.
  struct Line {
    std::string lead;
    std::vector<std::vector<std::string>> labels;  // As in WordedQuestion.
  };

  std::string message;
  std::vector<Line> lines;  // One for each question that has several outcomes.
};

// One message with the state and all the questions, numbered in order.
JointWording WordJointly(std::string_view state, std::span<const Question> questions,
                         bool state_first);

}  // namespace canvass
