// A tree as the model is to read it.
#pragma once

#include <vector>

#include "worker/engine/cache/cache_scope.h"
#include "worker/pass.h"

namespace canvass {

struct Layout {
  struct Node {
    int parent = -1;
    std::vector<Token> tokens;  // Never empty.
    // If positive, the tokens are read in blocks of this many, each of which sees all of itself.
    int block = 0;
    // A canvas is a leaf that is read as one block, and is never cached.
    bool canvas = false;
    // A canvas is read anywhere. A causal node is read at its last token, whatever the offsets say.
    std::vector<Readout> readouts;
    std::vector<float> hint;  // Of a canvas, as in Segment.
    bool lasting = false;     // As in TokenTree.
    // Whether each read-out is the mean over all its tokens. It must be the last node, and the only
    // one that is read.
    bool pooled = false;
  };

  std::vector<Node> nodes;  // In depth-first order. The first is the state.
  // Whether the first node begins with all the tokens that it had in the round before, and is read
  // only after those.
  bool extends_previous = false;
  Depth depth;          // It must be the same in every round.
  uint32_t ticket = 0;  // As in TokenTree::Probe.

  // The keys of a node's tokens from `first` on, in the cache of a probe's stage. That keeps every
  // node. Those that are not lasting match token by token, since only their own request has the
  // ticket.
  std::vector<CacheKey> ProbedKeys(const CacheScope& scope, int node, size_t first) const {
    const std::span<const Token> tokens = nodes[node].tokens;
    if (node == 0 || nodes[node].lasting) return scope.Keys(tokens, first, node == 0);
    std::vector<CacheKey> keys;
    for (const Token token : tokens.subspan(first))
      keys.push_back(static_cast<CacheKey>(uint64_t{ticket} << 32) | token);
    return keys;
  }
};

}  // namespace canvass
