// Splits the attention of a pass into variable-length attentions over disjoint sets of keys.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "worker/pass.h"

namespace canvass::cuda {

// A query takes its distant keys from the shared part, which reads them once for all the branches
// that see them. It takes the rest from the causal or the bidirectional part, and its results are
// merged by their log-sum-exp.
//
// Where the keys are split depends on the query's position alone, and causal keys begin at a
// multiple of kKeyTile. So a query sums its keys in the same order in any pass.
struct SplitAttention {
  static constexpr int kKeyTile = 128;  // A multiple of every tile that flash attention uses.
  enum Kind { kShared, kCausal, kBidirectional, kKinds };

  // Consecutive queries, and their keys among `sources`. Sequences may overlap in their keys.
  struct Sequence {
    int32_t first_query;
    int32_t first_key;
    int32_t num_keys;  // 0 if these queries have no keys in this part.
  };

  // The first three are as for Kernels::PlanAttention(). No sequence has more than `max_queries`.
  SplitAttention(const PackedPass& pass, std::span<const int32_t> query_rows, int window,
                 int max_queries);

  // Each covers its queries in order, or is empty if it has no keys. The shared part has those of
  // `shared_queries`, and the others have them all.
  std::array<std::vector<Sequence>, kKinds> parts;
  std::vector<int32_t> shared_queries;
  std::vector<int32_t> sources;  // A row of the pass, or ~page for a cached token.
};

}  // namespace canvass::cuda
