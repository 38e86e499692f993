#include "common/text/chat_template.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/text/jinja.h"

namespace canvass {
namespace {

// They have both cases, so that a template that changes the text does not pass.
constexpr std::string_view kUserText = "CanvassUserText";
constexpr std::string_view kReplyText = "CanvassReplyText";

// With no `reply`, the chat ends where the model's would begin.
absl::StatusOr<std::string> RenderTurns(const ChatTemplate& chat, std::string_view system,
                                        std::string_view user, std::string_view reply = "") {
  CANVASS_ASSIGN_OR_RETURN(Json variables, ParseJson(chat.special_tokens));
  Json messages = Json::array();
  for (const auto& [role, content] :
       {std::pair{"system", system}, std::pair{"user", user}, std::pair{"assistant", reply}}) {
    if (!content.empty()) messages.push_back({{"role", role}, {"content", content}});
  }
  variables.update({{"messages", std::move(messages)},
                    {"tools", nullptr},
                    {"documents", nullptr},
                    {"add_generation_prompt", reply.empty()},
                    {"enable_thinking", false}});
  return RenderJinja(chat.source, variables.dump());
}

// Some templates open a thought whatever they are told. An empty one turns thinking off there.
void CloseThought(std::string& markup) {
  const std::string_view trimmed = absl::StripTrailingAsciiWhitespace(markup);
  if (trimmed.ends_with("<think>")) markup = absl::StrCat(trimmed, "\n\n</think>\n\n");
}

}  // namespace

absl::StatusOr<ChatMarkup> ChatTemplate::Render(std::string_view system) const {
  absl::StatusOr<std::string> prompt = RenderTurns(*this, system, kUserText);
  if (!prompt.ok() && !system.empty()) prompt = RenderTurns(*this, system = "", kUserText);
  CANVASS_RETURN_IF_ERROR(Within("the chat template cannot be rendered", prompt.status()));
  const std::vector<std::string> parts = absl::StrSplit(*prompt, kUserText);
  if (parts.size() != 2) {
    return Invalid("the chat template must show the user's text once, and shows it ",
                   parts.size() - 1, " times");
  }
  ChatMarkup markup{.before = parts[0], .after = parts[1]};
  CloseThought(markup.after);
  markup.trims = RenderTurns(*this, system, absl::StrCat(" ", kUserText, " ")) == prompt;

  const std::pair<std::string, std::string> round_reply =
      absl::StrSplit(RenderTurns(*this, system, kUserText, kReplyText).value_or(""), kReplyText);
  if (round_reply.first.ends_with(absl::StrCat(kUserText, markup.after, " ")))
    markup.reply_lead = " ";
  markup.after_reply = round_reply.second;
  return markup;
}

}  // namespace canvass
