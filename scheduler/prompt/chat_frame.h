// The tokens that a model expects round a user's message.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/text/chat_template.h"
#include "common/text/tokenizer.h"
#include "scheduler/prompt/prompt_format.h"

namespace canvass {

// The markup is cut at its added tokens. The plain text that lies between those and the message may
// merge with the message, so it is encoded with it.
struct ChatFrame {
  struct Opening {
    std::string markup;
    std::vector<Token> tokens;  // Of `markup`.
    std::string text;
  };
  struct Closing {
    std::string text;
    std::string markup;
    std::vector<Token> tokens;  // Of `markup`.
    // A label that opens the reply may need a space, or the tokenizer's own.
    std::string label_lead;
    Tokenizer::After labels_after = Tokenizer::After::kText;
  };

  // For a model with no template it has only the start token and `format.base_reply`.
  static absl::StatusOr<ChatFrame> Create(const Tokenizer& tokenizer, const ChatTemplate& chat,
                                          std::string_view model_type, const PromptFormat& format);

  // The question's layout must be settled.
  const Closing& ToLabels(const Question& question) const {
    if (question.multi && multi_reply) return *multi_reply;
    const bool first = question.layout == Layout::kQuestionsFirst;
    return (first ? first_to_labels : to_labels)[static_cast<int>(question.kind)];
  }

  bool is_chat = false;
  bool trims = false;  // As in ChatMarkup.
  Opening opening;
  Opening bare_opening;  // Of a sequence that is no chat.
  Closing closing;       // Up to the reply.
  // Up to the labels of each kind of question, when it comes after the state and before it.
  std::array<Closing, kKindNames.size()> to_labels, first_to_labels;
  std::optional<Closing> multi_reply;  // Up to where a multi question's label is named.
};

}  // namespace canvass
