// A question as plain text, once it has been checked.
#pragma once

#include <string>
#include <vector>

namespace canvass {

struct Question {
  enum class Kind { kYesNo, kChoice, kScore };

  // One possible answer.
  struct Outcome {
    std::string name;  // Only a choice's outcomes have names.
    std::string description;
  };

  std::string id;
  Kind kind = Kind::kYesNo;
  std::string instructions;
  // Yes then no; or the options in the caller's order; or the levels, lowest first.
  std::vector<Outcome> outcomes;
};

}  // namespace canvass
