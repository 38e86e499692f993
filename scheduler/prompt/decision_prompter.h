// Writes the prompts that a decision checkpoint was trained on.
#pragma once

#include "scheduler/prompt/decision_wording.h"
#include "scheduler/prompt/prompter.h"

namespace canvass {

class DecisionPrompter final : public Prompter {
 public:
  using Prompter::Prompter;  // Only for Create().

  // Generation is worded as in `stock`. INVALID_ARGUMENT if the tokenizer or the chat template
  // lacks something that the format needs.
  static absl::StatusOr<std::shared_ptr<const Prompter>> Create(const Tokenizer& tokenizer,
                                                                const ChatTemplate& chat,
                                                                std::string_view model_type,
                                                                PromptFormat stock,
                                                                DecisionFormat format);

  Layout default_layout() const override { return Layout::kStateFirst; }
  int PublicTokens(std::span<const Token> prompt) const override {
    return static_cast<int>(std::ranges::mismatch(prompt, opening_).in1 - prompt.begin());
  }
  absl::StatusOr<Prompt> Write(std::string_view state_text, std::span<const Question> asked,
                               const Limits& limits) const override;
  absl::StatusOr<Shown> Show(std::string_view state_text, const Question& asked,
                             int max_tokens) const override;
  absl::StatusOr<std::vector<Token>> WriteOpenEnded(const std::optional<std::string>& state_text,
                                                    std::string_view text, bool raw,
                                                    int max_tokens) const override;

 private:
  absl::Status Prepare(const ChatTemplate& chat);
  absl::Status FindCodes();
  absl::Status EncodePiece(const Piece& piece, std::string_view what, int limit,
                           std::vector<Token>& tokens) const;
  absl::StatusOr<std::vector<Token>> EncodeState(std::string_view state_text, int limit) const;
  size_t RowsOf(const Question& question) const;
  absl::Status CheckQuestion(const Question& question) const;
  absl::Status AddRow(const Question& question, size_t index, int max_tokens,
                      TokenTreeBuilder& builder, Prompt::Reading& reading) const;

  DecisionFormat decision_;
  ChatMarkup markup_;  // Its `after` ends with the format's reply.
  std::vector<Token> opening_;
  std::vector<Token> closing_;
  std::vector<Token> code_tokens_;
};

}  // namespace canvass
