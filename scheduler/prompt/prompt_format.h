// The words that states and questions are put in, as data. docs/prompts.md describes the files.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/prompt/content.h"
#include "scheduler/prompt/question.h"

namespace canvass {

struct PromptFormat {
  // The wording of one kind of question.
  struct Wording {
    Phrase outcome;
    Phrase example;  // See examples.h.
    Phrase question;
    Phrase reminder;                  // After the state, when the question has come before it.
    std::string reply;                // Our own beginning of the reply, which the labels follow.
    std::vector<std::string> labels;  // The ways of saying an outcome.
  };
  using ByKind = std::array<Wording, kKindNames.size()>;

  // Calibrations and adapters name their format by this, so a released format never changes.
  int version = 0;
  std::string system;
  std::vector<std::string> own_systems;  // One that the chat template holds is used instead.
  std::string base_reply;                // Ends the prompt of a model with no template.
  std::string before_state, after_state;
  JsonStyle state_style;
  bool natural_order = false;  // Whether numbers in the names of options sort by their value.
  // By default, a choice of this many options comes before a state that is no longer than it.
  std::optional<int> questions_first_from;
  std::vector<std::string> qualifiers;  // A description with one of these stays a single example.
  ByKind wordings;
  ByKind first_wordings;  // For a question that comes before the state.
  // Its `outcome` names one label, and follows `reply`, so that all before it is read once.
  std::optional<Wording> multi_wording;

  // A joint canvas has all the questions in one message, and one token for each answer.
  std::string joint_heading, joint_ending;
  ByKind joint_wordings;
};

// The version of a format that is not built in, which is made from its JSON.
inline constexpr int kFirstFileVersion = 1000;
int VersionOfFormat(std::string_view json);

// The built-in formats, and perhaps one from a file.
struct PromptFormats {
  // `flag` is the value of --prompt-format: a version, a file, or empty for the latest.
  static absl::StatusOr<PromptFormats> Load(const std::string& flag);

  std::map<int, std::shared_ptr<const PromptFormat>> by_version;
  int default_version = 0;
  bool chosen = false;  // Whether the flag named the default.
};

}  // namespace canvass
