// Turns a state and its questions into a token tree.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/prompt/chat_frame.h"
#include "scheduler/prompt/prompt.h"
#include "scheduler/prompt/question_tokens.h"

namespace canvass {

// The detail, of any value, that marks an error as one of length.
inline constexpr const char* kTooManyTokens = "too-many-tokens";

// Such an error, if `tokens` exceed `limit`. `what` is such as "the state is".
absl::Status CheckLength(std::string_view what, int64_t tokens, int limit);

// The orders of its options that a question is read in.
size_t RotationsOf(const Question& question);

// Writes prompts for one model, in one format. Thread-safe.
class Prompter {
 public:
  struct Limits {
    int prompt_tokens;   // The state and any one question.
    int request_tokens;  // The state and all questions.
    std::stop_token cancelled;
  };

  Prompter(Tokenizer tokenizer, std::shared_ptr<const PromptFormat> format, ChatFrame frame);
  virtual ~Prompter() = default;

  const PromptFormat& format() const { return *format_; }
  bool is_chat() const { return frame_.is_chat; }
  // The layout of a question that is asked with none: kAuto if it depends on the question.
  virtual Layout default_layout() const;

  // The question with the layout that it is read in, if prompts have up to `max_tokens`.
  Question Settled(Question question, std::string_view state_text, int max_tokens) const;

  // How many of a prompt's first tokens are the template's, and so no secret.
  virtual int PublicTokens(std::span<const Token> prompt) const;

  // INVALID_ARGUMENT, with the count and the limit, if it is too long. Nothing is cut short.
  virtual absl::StatusOr<Prompt> Write(std::string_view state_text, std::span<const Question> asked,
                                       const Limits& limits) const;

  // The same for a joint canvas: a chain of the whole prompt and then a line for each answer.
  absl::StatusOr<Prompt> WriteJoint(std::string_view state_text,
                                    std::span<const Question> questions, bool state_first,
                                    int max_tokens) const;
  // The state alone, read for its mean hidden states after those percentages of the layers.
  absl::StatusOr<TokenTree> WriteMeans(std::string_view state_text,
                                       std::span<const int> depth_percents, int max_tokens) const;

  // One whole prompt, and the first way to spell an outcome after it.
  struct Exchange {
    std::vector<Token> prompt, reply;
  };
  absl::StatusOr<Exchange> WriteExchange(std::string_view state_text, const Question& asked,
                                         int outcome) const;

  // What Write() has the model read for one question, as text, and each outcome's labels.
  struct Shown {
    std::string text;
    std::vector<std::vector<std::string>> labels;
  };
  virtual absl::StatusOr<Shown> Show(std::string_view state_text, const Question& asked,
                                     int max_tokens) const;

  // For a generation. With a state, it begins as the questions about that state do.
  virtual absl::StatusOr<std::vector<Token>> WriteOpenEnded(
      const std::optional<std::string>& state_text, std::string_view text, bool raw,
      int max_tokens) const;

 protected:
  const Tokenizer& tokenizer() const { return tokenizer_; }

  // Each appends to `tokens`. `what` and `limit` are as for CheckLength(), but only a text that is
  // far too long is refused.
  absl::Status Encode(std::string_view text, std::string_view what, int limit,
                      std::vector<Token>& tokens,
                      Tokenizer::After after = Tokenizer::After::kText) const;

 private:
  // Whether its prompt, with any label, is sure to be within the limit.
  bool Fits(const Question& question, std::string_view state_text, int max_tokens) const;

  // The first piece of a message, which follows the tokens of `opening`.
  absl::Status EncodeFirst(const ChatFrame::Opening& opening, std::string_view text,
                           std::string_view what, int limit, std::vector<Token>& tokens) const;
  // The last piece of a message, and the tokens of `closing`.
  absl::Status EncodeLast(std::string_view text, const ChatFrame::Closing& closing,
                          std::string_view what, int limit, std::vector<Token>& tokens) const;
  // A message of one piece, from the start of the prompt to the end of `closing`.
  absl::StatusOr<std::vector<Token>> EncodeWhole(std::string_view message,
                                                 const ChatFrame::Closing& closing,
                                                 std::string_view what, int limit) const;
  absl::StatusOr<std::vector<Token>> EncodeLabel(const Question& question,
                                                 const std::string& label) const;
  // The question's layout must be settled.
  QuestionTokensCache::Shared EncodeQuestion(const Question& question, size_t first_option,
                                             int limit) const;
  QuestionTokensCache::Shared TokensOf(const Question& question, size_t first_option,
                                       int limit) const;

  // The state's tokens, as far as the questions need them.
  struct StateTokens {
    TokenTreeBuilder::Cursor first = TokenTreeBuilder::kEndOfState;  // Where it ends, if it leads.
    std::vector<Token> last;                                         // For after a question.
    std::shared_ptr<const QuestionTokens> root_question;  // Set if the root has its lead.
  };

  absl::StatusOr<TokenTreeBuilder> StartTree(std::string_view state_text,
                                             std::span<const Question> questions, int max_tokens,
                                             StateTokens& state) const;
  absl::Status AddRotation(const Question& question, size_t first_option, const StateTokens& state,
                           int max_tokens, TokenTreeBuilder& builder,
                           Prompt::Reading& reading) const;

  Tokenizer tokenizer_;
  std::shared_ptr<const PromptFormat> format_;
  ChatFrame frame_;
  std::vector<Token> before_state_;  // All that comes before a state that leads.
};

}  // namespace canvass
