// A piece of a prompt format, with places for the caller's text.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"

namespace canvass {

// Pairs of a placeholder, such as "{name}", and its text.
using Fillings = std::vector<std::pair<std::string_view, std::string_view>>;

// Parts that are joined. One is left out if it has a placeholder whose text is empty.
struct Phrase {
  std::vector<std::string> parts;

  // The texts are not searched for placeholders in their turn.
  std::string Fill(const Fillings& fillings) const {
    std::string text;
    for (const std::string& part : parts) {
      const bool lacking = std::ranges::any_of(fillings, [&](const auto& filling) {
        return filling.second.empty() && part.find(filling.first) != std::string::npos;
      });
      if (!lacking) text += absl::StrReplaceAll(part, fillings);
    }
    return text;
  }
};

}  // namespace canvass
