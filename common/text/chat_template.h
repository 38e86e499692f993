// A model's own chat template, and the markup that it puts round a user's message.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace canvass {

struct ChatMarkup {
  std::string before;       // Up to the user's text.
  std::string after;        // From there to the model's reply, with thinking off.
  std::string reply_lead;   // The space that some templates put before a reply's text.
  std::string after_reply;  // What follows that text, if the template shows it.
  bool trims = false;       // Whether white space round the user's text is dropped.
};

struct ChatTemplate {
  std::string source;                 // In Jinja. It is empty for a base model.
  std::string special_tokens = "{}";  // A JSON object with `bos_token` and the like.

  // Renders a system turn and one user turn, with a placeholder for the user's text. The system
  // turn is left out if `system` is empty or the template refuses one. INVALID_ARGUMENT if the
  // template cannot be rendered, or does not show the user's text exactly once.
  absl::StatusOr<ChatMarkup> Render(std::string_view system) const;
};

}  // namespace canvass
