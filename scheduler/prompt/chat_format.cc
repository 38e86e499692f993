#include "scheduler/prompt/chat_format.h"

#include "absl/strings/match.h"
#include "common/status.h"

namespace canvass {
namespace {

// SmolLM2 was tuned with its own; the others are given the customary one.
std::string_view SystemText(std::string_view chat_template) {
  constexpr std::string_view kSmolLm =
      "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
  return absl::StrContains(chat_template, kSmolLm) ? kSmolLm : "You are a helpful assistant.";
}

}  // namespace

absl::StatusOr<ChatFormat> DetectChatFormat(std::string_view chat_template,
                                            const Tokenizer& tokenizer) {
  const auto mentions = [&](std::string_view text) {
    return absl::StrContains(chat_template, text);
  };
  const auto uses = [&](std::string_view token) {
    return mentions(token) && tokenizer.HasAddedToken(token);
  };
  // The space keeps this from merging with the question's last token.
  if (chat_template.empty()) return ChatFormat{tokenizer.start_markup(), " Answer:\n"};

  if (uses("<|im_start|>") && uses("<|im_end|>")) {
    // An empty thought turns thinking off, also where the template would always open one.
    const bool thinks = mentions("enable_thinking") || mentions("assistant\\n<think>");
    return ChatFormat{
        absl::StrCat(mentions("bos_token") ? tokenizer.start_markup() : "", "<|im_start|>system\n",
                     SystemText(chat_template), "<|im_end|>\n<|im_start|>user\n"),
        absl::StrCat("<|im_end|>\n<|im_start|>assistant\n",
                     thinks ? "<think>\n\n</think>\n\n" : "")};
  }
  if (uses("<|start_header_id|>") && uses("<|eot_id|>")) {
    // The template's fallback date: today's would change the answers every midnight.
    const std::string_view dates = mentions("Cutting Knowledge Date")
                                       ? "Cutting Knowledge Date: December 2023\n"
                                         "Today Date: 26 Jul 2024\n\n"
                                       : "";
    return ChatFormat{
        absl::StrCat(tokenizer.start_markup(), "<|start_header_id|>system<|end_header_id|>\n\n",
                     dates, SystemText(chat_template),
                     "<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"),
        "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"};
  }
  return Invalid("the chat template is of an unknown kind; ChatML and Llama 3 are supported");
}

}  // namespace canvass
