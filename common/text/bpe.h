// Byte-pair encoding of single words.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/text/token_tree.h"

namespace canvass {

// A BPE model. Thread-safe once built.
class Bpe {
 public:
  // Maps each token's raw bytes to its id.
  using Vocabulary = absl::flat_hash_map<std::string, Token>;

  // What a word is cut into before merging. A character that has no token falls back to its bytes,
  // whose tokens are then spelt "<0x00>" to "<0xFF>".
  enum class Unit { kByte, kCharacter };

  // With `whole_words`, a word that is in the vocabulary is taken without merging.
  Bpe(Vocabulary vocabulary, Unit unit, bool whole_words);

  // Whether every byte of UTF-8 text can become a token.
  bool CoversAllText() const;

  // Adds a merge that ranks below all earlier ones. Does nothing unless both parts and their
  // result are in the vocabulary.
  void AddMerge(const std::string& left, const std::string& right);

  // Appends the tokens of `word`, in O(n log n). Bytes with no token are left out, as the
  // `tokenizers` library leaves them.
  void Encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  struct Merge {
    int rank;
    Token result;
  };

  Token Find(std::string_view bytes) const;
  std::vector<Token> Units(std::string_view word) const;
  void AppendMerged(std::string_view word, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  Unit unit_;
  bool whole_words_;
  // By token: whether merging its own bytes has been seen to give it. Most words are one such
  // token.
  mutable std::vector<std::atomic<bool>> merges_whole_;
  std::array<Token, 256> token_of_byte_{};
  absl::flat_hash_map<std::pair<Token, Token>, Merge> merges_;
  int num_merges_ = 0;
};

}  // namespace canvass
