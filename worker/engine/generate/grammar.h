// What a generation may write next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/text/token_tree.h"

namespace canvass {

// The default allows every token.
struct TokenMask {
  // Beyond this, one product with the whole head is quicker than gathering its rows.
  static constexpr size_t kMaxListed = 512;

  std::vector<uint32_t> bits;  // Token t is bit t % 32 of word t / 32.
  std::vector<Token> listed;   // The same tokens, if they are few.
  std::vector<Token> ends;     // Those of them that end the text instead of joining it.
  bool complete = false;       // Whether the text can only end.

  bool Allows(Token token) const {
    return bits.empty() ||
           (token / 32 < std::ssize(bits) && (bits[token / 32] >> token % 32 & 1) != 0);
  }
  bool Ends(Token token) const { return std::ranges::count(ends, token) > 0; }
  bool forced() const { return listed.size() == 1; }
};

// One text's progress through a grammar. After an error it is of no more use.
class Grammar {
 public:
  virtual ~Grammar() = default;

  virtual absl::StatusOr<TokenMask> Next() = 0;
  // `token` must be allowed, and not an end.
  virtual absl::Status Advance(Token token) = 0;
  virtual absl::Status RollBack(size_t tokens) = 0;
};

}  // namespace canvass
