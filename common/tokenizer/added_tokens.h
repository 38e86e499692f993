// The tokens that a tokenizer finds in its input before it does anything else.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "common/token_tree.h"

namespace canvass {

// Gemma has thousands, so a search looks up each length that could fit, not each token.
class AddedTokens {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token id;
  };

  void Add(const std::string& content, Token id) {
    if (content.empty()) return;
    ids_.emplace(content, id);
    lengths_[static_cast<unsigned char>(content[0])].insert(content.size());
  }

  bool Contains(std::string_view content) const { return ids_.contains(content); }

  // The longest of those that start first.
  std::optional<Match> FindFirst(std::string_view text) const {
    for (size_t at = 0; at < text.size(); ++at) {
      for (const size_t length : lengths_[static_cast<unsigned char>(text[at])]) {
        if (length > text.size() - at) continue;
        const auto found = ids_.find(text.substr(at, length));
        if (found != ids_.end()) return Match{at, at + length, found->second};
      }
    }
    return std::nullopt;
  }

 private:
  absl::flat_hash_map<std::string, Token> ids_;
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;  // By first byte.
};

}  // namespace canvass
