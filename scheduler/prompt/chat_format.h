// The markup that a model expects round a user's message.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/tokenizer/tokenizer.h"

namespace canvass {

// What the model's Jinja template gives for a system turn and one user turn, with thinking off.
struct ChatFormat {
  std::string before;  // Up to the user's text.
  std::string after;   // From there to the first token of the reply.
};

// Recognises the format by the markers in `chat_template`; an empty one means a base model.
// INVALID_ARGUMENT for a template of another kind.
absl::StatusOr<ChatFormat> DetectChatFormat(std::string_view chat_template,
                                            const Tokenizer& tokenizer,
                                            std::string_view model_type);

}  // namespace canvass
