#include "worker/kernels/cpu/attention_tiles.h"

#include <algorithm>
#include <array>
#include <map>

namespace canvass::cpu {
namespace {

using Key = AttentionTile::Key;
using Queries = AttentionTile::Queries;

// The queries that start to see keys only after `position`.
Queries StartingAfter(std::span<const int> starts, int position) {
  Queries queries = 0;
  for (size_t i = 0; i < starts.size(); ++i) queries |= Queries{position < starts[i]} << i;
  return queries;
}

Key Unseen(Key key) { return {0, key.source, key.position}; }

void AddToPair(std::vector<Key>& block, Key key) {
  if (key.position % 2 == 0) {
    block.push_back(key);
    block.push_back(Unseen(key));
    return;
  }
  Key before = Unseen(key);
  for (size_t end = block.size(); end > 0 && before.seen_by == 0; end -= 2) {
    Key& even = block[end - 2];
    Key& odd = block[end - 1];
    if (even.position != key.position - 1 || (even.seen_by & key.seen_by) == 0) continue;
    if (odd.seen_by == 0) {
      odd = key;
      return;
    }
    // The paths part here, and a sibling has the place. These queries get a pair of their own.
    before = {even.seen_by & key.seen_by, even.source, even.position};
    even.seen_by &= ~key.seen_by;
  }
  block.insert(block.end(), {before, key});
}

// `rows` are the tile's queries. They all have the same cached prefix.
void ListKeys(const PackedPass& pass, std::span<const int32_t> rows, int window,
              AttentionTile& tile) {
  // The first position that each query sees.
  std::vector<int> starts;
  for (const int32_t row : rows) starts.push_back(pass.FirstSeen(row, window));
  const auto [first_start, last_start] = std::ranges::minmax(starts);
  const auto add = [&](Key key) {
    if (key.position < last_start) key.seen_by &= ~StartingAfter(starts, key.position);
    if (key.seen_by == 0) return;
    const size_t block = key.position / AttentionTile::kBlockPositions -
                         first_start / AttentionTile::kBlockPositions;
    while (tile.blocks.size() <= block)
      tile.blocks.emplace_back().reserve(AttentionTile::kBlockPositions);
    AddToPair(tile.blocks[block], key);
  };
  const std::span<const Page> prefix = pass.runs[pass.run_of_row[rows[0]]].prefix;
  const Queries everyone = ~Queries{0} >> (AttentionTile::kMaxQueries - rows.size());
  for (int i = first_start; i < std::ssize(prefix); ++i) add({everyone, ~prefix[i], i});

  std::map<int, Queries> descendants;  // For each run, the queries in it or below it.
  for (int query = 0; query < std::ssize(rows); ++query) {
    for (int run = pass.run_of_row[rows[query]]; run != Segment::kNone;
         run = pass.runs[run].parent) {
      descendants[run] |= Queries{1} << query;
    }
  }
  for (const auto& [index, queries] : descendants) {
    const PackedPass::Run& run = pass.runs[index];
    for (int row = run.first_row; row < run.first_row + run.num_rows; ++row) {
      const auto earlier =
          run.bidirectional ? 0 : std::ranges::lower_bound(rows, row) - rows.begin();
      if (earlier == std::ssize(rows)) break;
      const Queries seen_by = queries & (~Queries{0} << earlier);
      if (pass.positions[row] >= first_start) add({seen_by, row, pass.positions[row]});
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
  std::vector<Queries> selectors(num_groups);
  for (int query = 0; query < tile.num_queries; ++query) {
    const bool* groups = selected + (tile.first_query + query) * num_groups;
    for (int64_t i = 0; i < num_groups; ++i) selectors[i] |= Queries{groups[i]} << query;
  }
  AttentionTile sparse{.first_query = tile.first_query, .num_queries = tile.num_queries};
  for (const auto& block : tile.blocks) {
    auto& kept = sparse.blocks.emplace_back();
    for (size_t i = 0; i < block.size(); i += 2) {
      std::array pair = {block[i], block[i + 1]};
      for (Key& key : pair) key.seen_by &= selectors[key.position / group_size];
      if ((pair[0].seen_by | pair[1].seen_by) != 0)
        kept.insert(kept.end(), pair.begin(), pair.end());
    }
  }
  return sparse;
}

}  // namespace canvass::cpu
