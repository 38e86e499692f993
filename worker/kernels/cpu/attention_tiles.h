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
  static constexpr int kMaxQueries = 32;
  static constexpr int kBlockPositions = 64;

  struct Key {
    int32_t source;    // A row of the pass, or ~page for a cached token.
    uint32_t seen_by;  // Bit i stands for query first_query + i.
  };

  int first_query = 0;
  int num_queries = 0;
  // blocks[b] holds the keys at positions [b, b + 1) * kBlockPositions, each query's in order.
  // Cutting by logical position makes a query's sums the same however the tree was laid out.
  std::vector<std::vector<Key>> blocks;
};

// `query_rows` are ascending rows of `pass`.
std::vector<AttentionTile> PlanTiles(const PackedPass& pass, std::span<const int32_t> query_rows);

}  // namespace canvass::cpu
