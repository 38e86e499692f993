// Turns a state and its questions into a token tree, and the tree's logits into probabilities.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/token_tree.h"
#include "common/tokenizer/tokenizer.h"
#include "scheduler/prompt/label_tree.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct Prompt {
  TokenTreeBuilder::Built tokens;
  std::vector<LabelTree> labels;  // One per question.

  // For each question, the probability of each outcome. `logits` are those of `tokens.tree`.
  std::vector<std::vector<double>> Probabilities(std::span<const float> logits) const;
};

// Writes prompts for one model. Thread-safe.
class Prompter {
 public:
  struct Limits {
    int prompt_tokens;   // The state and any one question.
    int request_tokens;  // The state and all questions.
  };

  static absl::StatusOr<Prompter> Create(std::string_view tokenizer_json,
                                         std::string_view chat_template);

  // INVALID_ARGUMENT, with the count and the limit, if it is too long. Nothing is cut short.
  absl::StatusOr<Prompt> Write(const Questionnaire& questionnaire, const Limits& limits) const;

 private:
  explicit Prompter(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  absl::StatusOr<LabelTree> AddQuestion(const Question& question, const Limits& limits,
                                        TokenTreeBuilder& builder) const;

  Tokenizer tokenizer_;
  // The markup before the user's text, and from its end to the labels.
  std::vector<Token> opening_;
  std::map<Question::Kind, std::vector<Token>> closings_;
};

}  // namespace canvass
