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

  // For each question, the probability of each outcome. `logits` are those of `tokens.tree`, or the
  // first of them; a question that needs later ones gets an empty list.
  std::vector<std::vector<double>> Probabilities(std::span<const float> logits) const;
};

// The detail, of any value, that marks an error as one of length.
inline constexpr const char* kTooManyTokens = "too-many-tokens";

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
  absl::StatusOr<Prompt> Write(std::string_view state_text, std::span<const Question> questions,
                               const Limits& limits) const;

 private:
  explicit Prompter(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  absl::StatusOr<std::vector<Token>> Encode(std::string_view text, std::string_view what,
                                            int limit) const;
  absl::StatusOr<LabelTree> AddQuestion(const Question& question, const Limits& limits,
                                        TokenTreeBuilder& builder) const;

  Tokenizer tokenizer_;
  // The markup before the user's text, and from its end to the labels.
  std::vector<Token> opening_;
  std::map<Question::Kind, std::vector<Token>> closings_;
};

}  // namespace canvass
