// Cuts the attention of a pass into tiles of queries, each with the keys that it can see.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/pass.h"

namespace canvass::cpu {

// Up to kMaxQueries consecutive queries. They may lie in different branches, so that a state's keys
// are read once for several questions.
struct AttentionTile {
  using Queries = uint64_t;  // Bit i stands for query first_query + i.

  static constexpr int kMaxQueries = 64;
  static constexpr int kBlockPositions = 128;

  struct Key {
    Queries seen_by;
    int32_t source;  // A row of the pass, or ~page for a cached token.
    int32_t position;
  };

  int first_query = 0;
  int num_queries = 0;
  // Each block holds the keys at positions [n, n + 1) * kBlockPositions, each query's in order.
  // They come in pairs, as bf16 products take them: a query finds its keys at 2 p and 2 p + 1 in
  // one pair, and a place without a key is seen by none. Cutting and pairing by logical position
  // makes a query's sums the same however the tree was laid out.
  std::vector<std::vector<Key>> blocks;
};

// The arguments are those of Kernels::PlanAttention().
std::vector<AttentionTile> PlanTiles(const PackedPass& pass, std::span<const int32_t> query_rows,
                                     int window);

// `tile` with only the keys that its queries have selected. selected: [all queries, num_groups].
AttentionTile SelectKeys(const AttentionTile& tile, const bool* selected, int64_t num_groups,
                         int group_size);

}  // namespace canvass::cpu
