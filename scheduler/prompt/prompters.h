// One model's prompters, one for each format.
#pragma once

#include <map>

#include "scheduler/prompt/prompter.h"

namespace canvass {

// Thread-safe.
class Prompters {
 public:
  // `decision_format` is empty, or else a decision checkpoint's, as for DecisionFormat::Parse().
  // That is then the default, unless another was chosen.
  static absl::StatusOr<Prompters> Create(std::string_view tokenizer_json, const ChatTemplate& chat,
                                          std::string_view model_type, const PromptFormats& formats,
                                          std::string_view decision_format = "");

  // 0 means the default. INVALID_ARGUMENT if there is no format of that version.
  absl::StatusOr<const Prompter*> Find(int version) const;

 private:
  std::map<int, std::shared_ptr<const Prompter>> by_version_;
  int default_version_ = 0;
};

}  // namespace canvass
