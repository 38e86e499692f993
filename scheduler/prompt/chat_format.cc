#include "scheduler/prompt/chat_format.h"

#include "absl/strings/match.h"
#include "common/status.h"

namespace canvass {
namespace {

struct ChatTemplate {
  std::string_view source;
  const Tokenizer& tokenizer;
  std::string_view model_type;

  bool Mentions(std::string_view text) const { return absl::StrContains(source, text); }
  bool Uses(std::string_view token) const {
    return Mentions(token) && tokenizer.HasAddedToken(token);
  }

  // SmolLM2 was tuned with its own; the others are given the customary one.
  std::string_view SystemText() const {
    constexpr std::string_view kSmolLm =
        "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
    return Mentions(kSmolLm) ? kSmolLm : "You are a helpful assistant.";
  }
};

ChatFormat ChatMl(const ChatTemplate& chat) {
  // An empty thought turns thinking off, also where the template would always open one.
  const bool thinks = chat.Mentions("enable_thinking") || chat.Mentions("assistant\\n<think>");
  return {
      absl::StrCat(chat.Mentions("bos_token") ? chat.tokenizer.start_markup() : "",
                   "<|im_start|>system\n", chat.SystemText(), "<|im_end|>\n<|im_start|>user\n"),
      absl::StrCat("<|im_end|>\n<|im_start|>assistant\n", thinks ? "<think>\n\n</think>\n\n" : "")};
}

ChatFormat Llama3Chat(const ChatTemplate& chat) {
  // The template's fallback date: today's would change the answers every midnight.
  const std::string_view dates = chat.Mentions("Cutting Knowledge Date")
                                     ? "Cutting Knowledge Date: December 2023\n"
                                       "Today Date: 26 Jul 2024\n\n"
                                     : "";
  return {absl::StrCat(chat.tokenizer.start_markup(),
                       "<|start_header_id|>system<|end_header_id|>\n\n", dates, chat.SystemText(),
                       "<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"),
          "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"};
}

// The next three write the start token themselves, since not every tokenizer.json adds it.

// It has no system turn.
ChatFormat Gemma3Chat(const ChatTemplate& chat) {
  return {absl::StrCat("<bos><start_of_turn>user\n", chat.SystemText(), "\n\n"),
          "<end_of_turn>\n<start_of_turn>model\n"};
}

ChatFormat Gemma4Chat(const ChatTemplate& chat) {
  // The larger models' templates start a reply with an empty thought; those of E2B and E4B do not.
  // DiffusionGemma's leaves it for the model to write, where an answer is to be read.
  const size_t reply = chat.source.rfind("add_generation_prompt");
  const bool thinks = chat.source.find("<channel|>", reply) != std::string::npos ||
                      chat.model_type.starts_with("diffusion_gemma");
  return {absl::StrCat("<bos><|turn>system\n", chat.SystemText(), "<turn|>\n<|turn>user\n"),
          absl::StrCat("<turn|>\n<|turn>model\n", thinks ? "<|channel>thought\n<channel|>" : "")};
}

ChatFormat MistralChat(const ChatTemplate& chat) {
  return {absl::StrCat("<s>[SYSTEM_PROMPT]", chat.SystemText(), "[/SYSTEM_PROMPT][INST]"),
          "[/INST]"};
}

}  // namespace

absl::StatusOr<ChatFormat> DetectChatFormat(std::string_view chat_template,
                                            const Tokenizer& tokenizer,
                                            std::string_view model_type) {
  // The space keeps this from merging with the question's last token.
  if (chat_template.empty()) return ChatFormat{tokenizer.start_markup(), " Answer:\n"};

  const ChatTemplate chat{chat_template, tokenizer, model_type};
  if (chat.Uses("<|im_start|>") && chat.Uses("<|im_end|>")) return ChatMl(chat);
  if (chat.Uses("<|start_header_id|>") && chat.Uses("<|eot_id|>")) return Llama3Chat(chat);
  if (tokenizer.HasAddedToken("<bos>")) {
    if (chat.Uses("<start_of_turn>") && chat.Uses("<end_of_turn>")) return Gemma3Chat(chat);
    if (chat.Uses("<|turn>") && chat.Uses("<turn|>")) return Gemma4Chat(chat);
  }
  if (tokenizer.HasAddedToken("<s>") && chat.Uses("[SYSTEM_PROMPT]") && chat.Uses("[INST]")) {
    return MistralChat(chat);
  }
  return Invalid(
      "the chat template is of an unknown kind; those of ChatML, Llama 3, Gemma 3, Gemma 4 and "
      "Ministral 3 are supported");
}

}  // namespace canvass
