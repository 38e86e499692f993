#include "scheduler/prompt/prompters.h"

#include "absl/strings/str_replace.h"
#include "common/base/status.h"
#include "scheduler/prompt/decision_prompter.h"

namespace canvass {

absl::StatusOr<Prompters> Prompters::Create(std::string_view tokenizer_json,
                                            const ChatTemplate& chat, std::string_view model_type,
                                            const PromptFormats& formats,
                                            std::string_view decision_format) {
  CANVASS_ASSIGN_OR_RETURN(Tokenizer tokenizer,
                           Within("tokenizer.json", Tokenizer::Parse(tokenizer_json)));
  Prompters prompters;
  prompters.default_version_ = formats.default_version;
  for (const auto& [version, format] : formats.by_version) {
    CANVASS_ASSIGN_OR_RETURN(ChatFrame frame,
                             ChatFrame::Create(tokenizer, chat, model_type, *format));
    prompters.by_version_[version] =
        std::make_shared<Prompter>(tokenizer, format, std::move(frame));
  }
  if (decision_format.empty()) return prompters;

  CANVASS_ASSIGN_OR_RETURN(DecisionFormat format, DecisionFormat::Parse(decision_format));
  if (format.marks_apart) {
    const std::string json =
        absl::StrReplaceAll(tokenizer_json, {{R"(\\p{L}\\p{M})", R"(\\p{L})"}});
    CANVASS_ASSIGN_OR_RETURN(tokenizer, Tokenizer::Parse(json));
  }
  // A model with a pointer head has no use for labels.
  if (format.reading == TokenTree::Reading::kPointer) prompters.by_version_.clear();
  const int version = format.version;
  if (!formats.chosen || prompters.by_version_.empty()) prompters.default_version_ = version;
  CANVASS_ASSIGN_OR_RETURN(
      prompters.by_version_[version],
      DecisionPrompter::Create(tokenizer, chat, model_type,
                               *formats.by_version.at(formats.default_version), std::move(format)));
  return prompters;
}

absl::StatusOr<const Prompter*> Prompters::Find(int version) const {
  const auto found = by_version_.find(version == 0 ? default_version_ : version);
  if (found != by_version_.end()) return found->second.get();
  return Invalid("there is no prompt format of version ", version, " here (see --prompt-format)");
}

}  // namespace canvass
