// The prompt and the read-out that a decision checkpoint was trained on, as data.
// docs/models.md describes the files.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/text/token_tree.h"
#include "scheduler/prompt/content.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct DecisionFormat {
  // How one kind of the caller's text is written.
  struct Text {
    JsonStyle json;
    bool strips_start = false;
    bool strips_end = false;
  };

  // In `outcome` and `question`, a part may also be "{cut}", which ends a piece that is tokenized
  // alone, or a control token. In `question`, "{outcomes}" stands for each outcome in turn.
  struct Wording {
    std::string heading;
    std::string default_instructions;
    Phrase option;
    Phrase outcome;
    Phrase question;
  };
  using ByKind = std::array<Wording, kKindNames.size()>;

  // An option that reads as "none of the above" is shown in other words.
  struct Neutral {
    std::vector<std::string> equal;
    std::string prefix;
    std::string text;
  };

  // `settings` is a JSON object. Its "format" names a built-in file, and the rest patches that.
  static absl::StatusOr<DecisionFormat> Parse(std::string_view settings);

  double Temperature(Question::Kind kind, size_t options) const;

  int version = 0;
  TokenTree::Reading reading = TokenTree::Reading::kNextToken;
  std::optional<std::string> system;  // It is set if the model's chat template frames the prompt.
  Phrase state;                       // Its parts are as those of a question.
  std::string reply;
  bool marks_apart = false;       // Whether combining marks are split from their letters.
  bool escapes_controls = false;  // Whether "<|word|>" in the caller's text gets broken bars.
  bool strips_message = false;
  Text state_text, instructions, descriptions;

  std::array<Question::Outcome, 2> yes_and_no;  // With the descriptions for those that have none.
  bool no_first = false;
  std::optional<Neutral> neutral;
  std::optional<Phrase> level_question;  // If set, each level of a score is a yes/no question.
  ByKind wordings;
  ByKind many_wordings;  // For `many_from` options or more.
  size_t many_from = 0;

  std::vector<std::string> codes;  // If empty, those of A to Z and AA to ZZ that are one token.
  std::string code_lead;           // What a code's token begins with.
  size_t max_options = 0;

  std::array<double, kKindNames.size()> temperatures{};
  double temperature_by_log_options = 0;
  double least_temperature = 0;
};

}  // namespace canvass
