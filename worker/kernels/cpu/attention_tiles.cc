#include "worker/kernels/cpu/attention_tiles.h"

#include <algorithm>
#include <map>

namespace canvass::cpu {
namespace {

// `rows` are the tile's queries. They all have the same cached prefix.
void ListKeys(const PackedPass& pass, std::span<const int32_t> rows, AttentionTile& tile) {
  const auto add = [&](int position, AttentionTile::Key key) {
    const size_t block = position / AttentionTile::kBlockPositions;
    if (tile.blocks.size() <= block) tile.blocks.resize(block + 1);
    tile.blocks[block].push_back(key);
  };
  const std::span<const Page> prefix = pass.runs[pass.run_of_row[rows[0]]].prefix;
  for (int i = 0; i < std::ssize(prefix); ++i) add(i, {~prefix[i], ~uint32_t{0}});

  std::map<int, uint32_t> descendants;  // For each run, the queries in it or below it.
  for (int query = 0; query < std::ssize(rows); ++query) {
    for (int run = pass.run_of_row[rows[query]]; run != Segment::kNone;
         run = pass.runs[run].parent) {
      descendants[run] |= uint32_t{1} << query;
    }
  }
  for (const auto& [index, queries] : descendants) {
    const PackedPass::Run& run = pass.runs[index];
    for (int row = run.first_row; row < run.first_row + run.num_rows; ++row) {
      const auto earlier =
          run.bidirectional ? 0 : std::ranges::lower_bound(rows, row) - rows.begin();
      const auto seen_by = static_cast<uint32_t>(queries & (~uint64_t{0} << earlier));
      if (seen_by != 0) add(pass.positions[row], {row, seen_by});
    }
  }
}

}  // namespace

std::vector<AttentionTile> PlanTiles(const PackedPass& pass, std::span<const int32_t> query_rows) {
  const auto prefix_of = [&](int query) {
    return pass.runs[pass.run_of_row[query_rows[query]]].prefix.data();
  };
  std::vector<AttentionTile> tiles;
  for (int query = 0; query < std::ssize(query_rows); ++query) {
    if (tiles.empty() || tiles.back().num_queries == AttentionTile::kMaxQueries ||
        prefix_of(query) != prefix_of(query - 1)) {
      tiles.push_back({.first_query = query});
    }
    ++tiles.back().num_queries;
  }
  for (AttentionTile& tile : tiles) {
    ListKeys(pass, query_rows.subspan(tile.first_query, tile.num_queries), tile);
  }
  return tiles;
}

}  // namespace canvass::cpu
