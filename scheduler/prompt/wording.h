// Puts states and questions into a prompt format's words.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/prompt/prompt_format.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// The user's message is made of pieces that are encoded alone, so that questions can share them.
// They meet after a line break, where no tokenizer merges:
//
//   the state first:     format.before_state + StateLines()  |  lead, which is empty  |  tail
//   the question first:  lead, which ends with before_state  |  StateLines()          |  tail

// The state less its trailing white space, and a line break unless nothing is left.
std::string StateLines(std::string_view state);

struct WordedQuestion {
  std::string lead;
  std::string tail;
  std::vector<std::vector<std::string>> labels;  // For each outcome, the ways of saying it.
  std::string reply_tail;  // For a label of a multi question: what follows the format's `reply`.
};

// The order of a choice's options does not affect the text. They are listed by name, starting from
// number `first_option`. The question's layout must be settled.
WordedQuestion WordQuestion(const PromptFormat& format, const Question& question,
                            size_t first_option = 0);

// What Layout::kAuto comes to, if the prompt fits. It depends on that one question and the state.
Layout ChooseLayout(const PromptFormat& format, const Question& question, std::string_view state);

// The tail of a message that has the state first and then `text`.
std::string WordAfterState(const PromptFormat& format, std::string_view text);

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
JointWording WordJointly(const PromptFormat& format, std::string_view state,
                         std::span<const Question> questions, bool state_first);

}  // namespace canvass
