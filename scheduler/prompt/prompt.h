// Turns a state and its questions into a token tree, and the tree's logits into probabilities.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/token_tree.h"
#include "common/tokenizer/tokenizer.h"
#include "scheduler/prompt/label_tree.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct Estimate {
  std::vector<double> probabilities;     // For each outcome. Empty if they are not known yet.
  std::optional<double> standard_error;  // The largest of theirs, if they are means of draws.
  std::optional<double> disagreement;    // Of the rotations, if there are several.
  // If the question asked for them, and the strategy gave them.
  std::span<const float> hidden_state;
  std::optional<double> label_mass;
};

struct Prompt {
  // How one question is read.
  struct Reading {
    std::vector<LabelTree> labels;  // One for each rotation. None if they are not read.
    size_t outcomes = 0;
    int hidden_ticket = -1;
    int total_ticket = -1;
  };

  TokenTreeBuilder::Built tokens;
  std::vector<Reading> readings;

  // One per question. `logits` and `extras` are those of `tokens.tree`, with `draws` for each
  // label, or the first of them. `extras` must outlive the result.
  std::vector<Estimate> Estimates(std::span<const float> logits, int draws,
                                  std::span<const std::vector<float>> extras) const;
};

// The detail, of any value, that marks an error as one of length.
inline constexpr const char* kTooManyTokens = "too-many-tokens";

// Such an error, if `tokens` exceed `limit`. `what` is such as "the state is".
absl::Status CheckLength(std::string_view what, int64_t tokens, int limit);

// Writes prompts for one model. Thread-safe.
class Prompter {
 public:
  struct Limits {
    int prompt_tokens;   // The state and any one question.
    int request_tokens;  // The state and all questions.
  };

  static absl::StatusOr<Prompter> Create(std::string_view tokenizer_json,
                                         std::string_view chat_template,
                                         std::string_view model_type);

  // INVALID_ARGUMENT, with the count and the limit, if it is too long. Nothing is cut short.
  absl::StatusOr<Prompt> Write(std::string_view state_text, std::span<const Question> questions,
                               const Limits& limits) const;

  // The same for a joint canvas: a chain of the whole prompt and then a line for each answer.
  absl::StatusOr<Prompt> WriteJoint(std::string_view state_text,
                                    std::span<const Question> questions, bool state_first,
                                    int max_tokens) const;
  // One whole prompt, and the first way to spell an outcome after it.
  struct Exchange {
    std::vector<Token> prompt, reply;
  };
  absl::StatusOr<Exchange> WriteExchange(std::string_view state_text, const Question& question,
                                         int outcome) const;

  // For a generation. With a state, it begins as the questions about that state do.
  absl::StatusOr<std::vector<Token>> WriteOpenEnded(const std::optional<std::string>& state_text,
                                                    std::string_view text, bool raw,
                                                    int max_tokens) const;

 private:
  explicit Prompter(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  absl::StatusOr<std::vector<Token>> Encode(std::string_view text, std::string_view what,
                                            int limit) const;
  // The state's tokens, as far as the questions need them.
  struct StateTokens {
    TokenTreeBuilder::Cursor first = TokenTreeBuilder::kEndOfState;  // Where it ends, if it leads.
    std::vector<Token> last;                                         // For after a question.
    bool root_has_question = false;
  };

  absl::StatusOr<TokenTreeBuilder> StartTree(std::string_view state_text,
                                             std::span<const Question> questions, int max_tokens,
                                             StateTokens& state) const;
  absl::Status AddRotation(const Question& question, size_t first_option, const StateTokens& state,
                           int max_tokens, TokenTreeBuilder& builder,
                           Prompt::Reading& reading) const;

  Tokenizer tokenizer_;
  bool has_template_ = false;
  std::vector<Token> start_;  // What begins any sequence.
  // The markup before the user's text, from its end to the reply, and from its end to the labels.
  std::vector<Token> opening_;
  std::vector<Token> closing_;
  std::map<Question::Kind, std::vector<Token>> closings_;
};

}  // namespace canvass
