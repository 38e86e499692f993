// Chooses a request's strategy.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "common/status.h"

namespace canvass {

struct Choice {
  std::string strategy;
  std::string reason;
};

// `wanted` is a strategy's name or "auto". `available` is not empty, and comes in the worker's
// order of preference.
inline absl::StatusOr<Choice> ChooseStrategy(const std::string& wanted,
                                             std::span<const std::string> available) {
  if (wanted == "auto") return Choice{available.front(), "the model's default"};
  if (std::ranges::find(available, wanted) != available.end()) {
    return Choice{wanted, "forced by the request"};
  }
  return Invalid("this model cannot run the strategy ", wanted, "; it can run ",
                 absl::StrJoin(available, ", "));
}

}  // namespace canvass
