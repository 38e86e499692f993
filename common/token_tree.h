// The token tree: what a scheduler sends to a worker.
#pragma once

#include <cstdint>

#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

namespace canvass {

using Token = int32_t;

// Prompts that share their beginnings. Each path from the root is one ordinary prompt.
struct TokenTree {
  struct Node {
    int parent = -1;
    std::vector<Token> tokens;  // Never empty.
    std::vector<Token> labels;  // Tokens whose logits are wanted after the last of `tokens`.
  };

  // In depth-first order. The first is the state. A tree's logits are those of each node's labels,
  // joined in this order.
  std::vector<Node> nodes;

  int NumTokens() const;
  // The number of tokens in the longest prompt.
  int Depth() const;
  // INVALID_ARGUMENT unless the rules above hold and every token is in [0, vocab_size).
  absl::Status Validate(int vocab_size) const;
};

// Builds the smallest tree that holds the prompts it is given, whatever their order.
class TokenTreeBuilder {
 public:
  // A place in the tree: the end of some prompt.
  using Cursor = int;
  static constexpr Cursor kEndOfState = 0;

  struct Built {
    TokenTree tree;
    std::vector<int> logit_of_ticket;  // Where each Read() lands in the tree's logits.
  };

  explicit TokenTreeBuilder(std::vector<Token> state);

  // The place reached by `tokens` from `from`.
  Cursor Extend(Cursor from, std::span<const Token> tokens);
  // Asks for the logit of `label` at `at`, and returns a ticket for it.
  int Read(Cursor at, Token label);
  // The number of tokens from the root to `at`.
  int Depth(Cursor at) const { return places_[at].depth; }
  int NumTokens() const;

  Built Build() const;

 private:
  // Sorted by token. Most places have one way on, which then costs no allocation.
  using ByToken = absl::InlinedVector<std::pair<Token, int>, 1>;
  struct Place {
    int depth = 0;
    ByToken next;  // Cursors.
    ByToken tickets;
  };

  // The value for `token`, which is `value` if it had none.
  static int FindOrAdd(ByToken& values, Token token, int value);

  std::vector<Token> state_;
  std::vector<Place> places_;
  int num_tickets_ = 0;
};

}  // namespace canvass
