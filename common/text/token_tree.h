// The token tree: what a scheduler sends to a worker.
#pragma once

#include <cstdint>

#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

namespace canvass {

// Where callers cannot be told apart, cached tokens are reused in blocks of this many.
inline constexpr int kCoarseBlockTokens = 64;

using Token = int32_t;

// Something besides labels to read after a node's last token. A canvas gives none.
struct Extra {
  // The hidden state after this share of the layers; or, if 0, the logarithm of the sum of the
  // exponentials of all logits.
  int depth_percent = 0;

  bool operator==(const Extra&) const = default;
};

// Prompts that share their beginnings. Each path from the root is one ordinary prompt.
struct TokenTree {
  enum class Reading {
    kNextToken,
    // Each node sees the whole of itself. All but the first are its children.
    kTwoWay,
    // A label is a length of its node's prompt at which an ancestor ends. Its logit is the score
    // that the model's pointer head gives the token there.
    kPointer,
    // There are two nodes, and only the second is read. Its extras are hidden states, each averaged
    // over all its tokens.
    kMean
  };

  struct Node {
    int parent = -1;
    std::vector<Token> tokens;  // Never empty.
    std::vector<Token> labels;  // Tokens whose logits are wanted after the last of `tokens`.
    std::vector<Extra> extras;
    // Whether to cache it for later trees, as the state is. Its ancestors must be too.
    bool lasting = false;
  };

  // The stages of one request's cascade have the same. A stage that stops at the probes' depth
  // leaves its work in the cache, and an escalation goes on from there with the tokens that it
  // finds.
  struct Probe {
    int depth_percent = 0;  // It is 0 if the tree is of no cascade.
    uint32_t ticket = 0;    // Nodes that are not lasting are found only with the same.
  };

  // In depth-first order. The first is the state. A tree's logits are those of each node's labels,
  // joined in this order, and its extras likewise.
  std::vector<Node> nodes;
  Reading reading = Reading::kNextToken;
  Probe probe;

  int NumTokens() const;
  // The number of tokens in the longest prompt.
  int Depth() const;
  // The percentage of the layers that its read-outs depend on.
  int LayersPercent() const;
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
    std::vector<int> extra_of_ticket;  // Where each ReadExtra() lands in its extras.
  };

  explicit TokenTreeBuilder(std::vector<Token> state);

  // The place reached by `tokens` from `from`.
  Cursor Extend(Cursor from, std::span<const Token> tokens);
  // The same, in a node that shares no token with another. `tokens` must not be empty.
  Cursor Branch(Cursor from, std::span<const Token> tokens);
  // Makes a node end at `at`.
  void Split(Cursor at) { places_[at].split = true; }
  // Asks for the logit of `label` at `at`, and returns a ticket for it.
  int Read(Cursor at, Token label);
  // Likewise, with tickets of their own.
  int ReadExtra(Cursor at, Extra extra);
  // Makes the nodes up to `at` lasting.
  void Keep(Cursor at) { places_[at].kept = true; }
  // The number of tokens from the root to `at`.
  int Depth(Cursor at) const { return places_[at].depth; }
  int NumTokens() const;

  Built Build() const;

 private:
  // Sorted by token. Most places have one way on, which then costs no allocation.
  using ByToken = absl::InlinedVector<std::pair<Token, int>, 1>;
  struct Place {
    int depth = 0;
    bool kept = false;
    bool split = false;
    ByToken next;  // Cursors.
    ByToken tickets;
    ByToken extra_tickets;  // By `depth_percent`.
  };

  // The value for `token`, which is `value` if it had none.
  static int FindOrAdd(ByToken& values, Token token, int value);

  std::vector<Token> state_;
  std::vector<Place> places_;
  int num_tickets_ = 0;
  int num_extras_ = 0;
};

}  // namespace canvass
