#include "scheduler/prompt/chat_frame.h"

#include "absl/strings/match.h"
#include "common/base/status.h"

namespace canvass {
namespace {

absl::StatusOr<ChatMarkup> MarkupFor(const Tokenizer& tokenizer, const ChatTemplate& chat,
                                     std::string_view model_type, const PromptFormat& format) {
  if (chat.source.empty()) return ChatMarkup{tokenizer.start_markup(), format.base_reply};
  const auto own = std::ranges::find_if(format.own_systems, [&](const std::string& system) {
    return absl::StrContains(chat.source, system);
  });
  CANVASS_ASSIGN_OR_RETURN(ChatMarkup markup,
                           chat.Render(own == format.own_systems.end() ? format.system : *own));
  // DiffusionGemma writes this empty thought itself, just where an answer is to be read.
  constexpr std::string_view kEmptyThought = "<|channel>thought\n<channel|>";
  if (model_type.starts_with("diffusion_gemma") && !markup.after.ends_with(kEmptyThought))
    markup.after += kEmptyThought;
  return markup;
}

absl::StatusOr<ChatFrame::Opening> Open(const Tokenizer& tokenizer, const std::string& before) {
  const std::vector<AddedTokens::Match> added = tokenizer.FindAddedTokens(before);
  const size_t cut = added.empty() ? 0 : added.back().end;
  ChatFrame::Opening opening{.markup = before.substr(0, cut), .text = before.substr(cut)};
  CANVASS_ASSIGN_OR_RETURN(opening.tokens, tokenizer.EncodeMarkup(opening.markup));
  return opening;
}

absl::StatusOr<ChatFrame::Closing> Close(const Tokenizer& tokenizer, const ChatMarkup& markup,
                                         const std::string& reply) {
  const std::string after = markup.after + (reply.empty() ? "" : markup.reply_lead + reply);
  const std::vector<AddedTokens::Match> added = tokenizer.FindAddedTokens(after);
  const size_t cut = added.empty() ? after.size() : added[0].begin;
  ChatFrame::Closing closing{.text = after.substr(0, cut), .markup = after.substr(cut)};
  CANVASS_ASSIGN_OR_RETURN(closing.tokens, tokenizer.EncodeMarkup(closing.markup));
  if (reply.empty()) closing.label_lead = markup.reply_lead;
  if (!added.empty() && added.back().end == after.size())
    closing.labels_after = Tokenizer::After::kAddedToken;
  return closing;
}

}  // namespace

absl::StatusOr<ChatFrame> ChatFrame::Create(const Tokenizer& tokenizer, const ChatTemplate& chat,
                                            std::string_view model_type,
                                            const PromptFormat& format) {
  CANVASS_ASSIGN_OR_RETURN(const ChatMarkup markup, MarkupFor(tokenizer, chat, model_type, format));
  ChatFrame frame{.is_chat = !chat.source.empty(), .trims = markup.trims};
  CANVASS_ASSIGN_OR_RETURN(frame.opening, Open(tokenizer, markup.before));
  CANVASS_ASSIGN_OR_RETURN(frame.bare_opening, Open(tokenizer, tokenizer.start_markup()));
  CANVASS_ASSIGN_OR_RETURN(frame.closing, Close(tokenizer, markup, ""));
  for (size_t kind = 0; kind < frame.to_labels.size(); ++kind) {
    CANVASS_ASSIGN_OR_RETURN(frame.to_labels[kind],
                             Close(tokenizer, markup, format.wordings[kind].reply));
    CANVASS_ASSIGN_OR_RETURN(frame.first_to_labels[kind],
                             Close(tokenizer, markup, format.first_wordings[kind].reply));
  }
  if (format.multi_wording) {
    CANVASS_ASSIGN_OR_RETURN(frame.multi_reply,
                             Close(tokenizer, markup, format.multi_wording->reply));
  }
  return frame;
}

}  // namespace canvass
