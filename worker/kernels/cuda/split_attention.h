// Splits the attention of a pass into variable-length attentions over disjoint sets of keys.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "worker/pass.h"

namespace canvass::cuda {

// A query takes the keys that its branch shares with others from one part, and the rest from the
// causal or the bidirectional one. Its results are then merged by their log-sum-exp.
struct SplitAttention {
  enum Kind { kShared, kCausal, kBidirectional, kKinds };

  // Consecutive queries, and their keys among `sources`. Sequences may overlap in their keys.
  struct Sequence {
    int32_t first_query;
    int32_t first_key;
    int32_t num_keys;  // 0 if these queries have no keys in this part.
  };

  // The arguments are those of Kernels::PlanAttention().
  SplitAttention(const PackedPass& pass, std::span<const int32_t> query_rows, int window);

  // Each covers all the queries in order, or is empty if it has no keys.
  std::array<std::vector<Sequence>, kKinds> parts;
  std::vector<int32_t> sources;  // A row of the pass, or ~page for a cached token.
  int causal_window = 0;         // 0 if the window hides nothing.
};

}  // namespace canvass::cuda
