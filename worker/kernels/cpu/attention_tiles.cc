#include "worker/kernels/cpu/attention_tiles.h"

#include <algorithm>
#include <map>

namespace canvass::cpu {
namespace {

// A bit for each query that starts to see keys only after `position`.
uint32_t StartingAfter(std::span<const int> starts, int position) {
  uint32_t queries = 0;
  for (size_t i = 0; i < starts.size(); ++i) queries |= uint32_t{position < starts[i]} << i;
  return queries;
}

// `rows` are the tile's queries. They all have the same cached prefix.
void ListKeys(const PackedPass& pass, std::span<const int32_t> rows, int window,
              AttentionTile& tile) {
  // The first position that each query sees.
  std::vector<int> starts;
  for (const int32_t row : rows) starts.push_back(pass.FirstSeen(row, window));
  const auto [first_start, last_start] = std::ranges::minmax(starts);
  const auto add = [&](AttentionTile::Key key) {
    if (key.position < last_start) key.seen_by &= ~StartingAfter(starts, key.position);
    if (key.seen_by == 0) return;
    const size_t block = key.position / AttentionTile::kBlockPositions -
                         first_start / AttentionTile::kBlockPositions;
    if (tile.blocks.size() <= block) tile.blocks.resize(block + 1);
    tile.blocks[block].push_back(key);
  };
  const std::span<const Page> prefix = pass.runs[pass.run_of_row[rows[0]]].prefix;
  const uint32_t everyone = ~uint32_t{0} >> (AttentionTile::kMaxQueries - rows.size());
  for (int i = first_start; i < std::ssize(prefix); ++i) add({~prefix[i], everyone, i});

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
      if (pass.positions[row] >= first_start) add({row, seen_by, pass.positions[row]});
    }
  }
}

}  // namespace

std::vector<AttentionTile> PlanTiles(const PackedPass& pass, std::span<const int32_t> query_rows,
                                     int window) {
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
    ListKeys(pass, query_rows.subspan(tile.first_query, tile.num_queries), window, tile);
  }
  return tiles;
}

AttentionTile SelectKeys(const AttentionTile& tile, const bool* selected, int64_t num_groups,
                         int group_size) {
  std::vector<uint32_t> selectors(num_groups);
  for (int query = 0; query < tile.num_queries; ++query) {
    const bool* groups = selected + (tile.first_query + query) * num_groups;
    for (int64_t i = 0; i < num_groups; ++i) selectors[i] |= uint32_t{groups[i]} << query;
  }
  AttentionTile sparse{.first_query = tile.first_query, .num_queries = tile.num_queries};
  for (const auto& block : tile.blocks) {
    auto& kept = sparse.blocks.emplace_back();
    for (AttentionTile::Key key : block) {
      key.seen_by &= selectors[key.position / group_size];
      if (key.seen_by != 0) kept.push_back(key);
    }
  }
  return sparse;
}

}  // namespace canvass::cpu
