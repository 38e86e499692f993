// The tokens that a tokenizer finds in its input before it does anything else.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "common/text/token_tree.h"

namespace canvass {

// Gemma has thousands, so a search looks up each length that could fit, not each token.
class AddedTokens {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token id;
  };

  struct Entry {
    Token id;
    bool strips_left = false;  // The white space beside it belongs to it.
    bool strips_right = false;
    bool single_word = false;  // It does not match inside a word.
  };

  void Add(const std::string& content, Entry entry);

  // The longest of those that start first, from byte `from` on. `text` must be UTF-8.
  std::optional<Match> FindFirst(std::string_view text, size_t from) const;

 private:
  absl::flat_hash_map<std::string, Entry> entries_;
  std::array<std::set<size_t, std::greater<>>, 256> lengths_;  // By first byte.
};

}  // namespace canvass
