#include "worker/kernels/cuda/split_attention.h"

#include <algorithm>
#include <map>

namespace canvass::cuda {
namespace {

// The keys at positions [first, end) on the way to the end of `run`.
struct Context {
  int run = Segment::kNone;
  int first = 0;
  int end = 0;

  bool empty() const { return first == end; }
  auto operator<=>(const Context&) const = default;
};

struct QueryGroup {
  int first_query;
  Context context;
};

int StartOf(const PackedPass& pass, int run) { return pass.positions[pass.runs[run].first_row]; }

// The keys that `row` does not take from the shared part. There are at least a tile of them, so
// that the shared keys of a short question all lie in its state.
Context OwnKeys(const PackedPass& pass, int row, int window) {
  constexpr int kTile = SplitAttention::kKeyTile;
  const int run = pass.run_of_row[row];
  const bool bidirectional = pass.runs[run].bidirectional;
  const int position = bidirectional ? StartOf(pass, run) : pass.positions[row];
  const int end = position + (bidirectional ? pass.runs[run].num_rows : 1);
  // Behind a window, rows see different beginnings, and none is shared.
  if (const int seen = pass.FirstSeen(row, window); seen > 0)
    return {run, bidirectional ? seen : seen / kTile * kTile, end};
  return {run, std::max(0, position / kTile - 1) * kTile, end};
}

// The first `end` keys of `run`, under a name that is the same for all the runs that see them.
Context SharedKeys(const PackedPass& pass, int run, int end,
                   std::map<const Page*, int>& first_with_prefix) {
  const std::span<const Page> prefix = pass.runs[run].prefix;
  if (end <= std::ssize(prefix))
    return {first_with_prefix.try_emplace(prefix.data(), run).first->second, 0, end};
  while (StartOf(pass, run) >= end) run = pass.runs[run].parent;
  return {run, 0, end};
}

// The row of the token before `row` in its prompt, or -1 if that is not in the pass.
int RowBefore(const PackedPass& pass, int row) {
  const PackedPass::Run& run = pass.runs[pass.run_of_row[row]];
  if (row > run.first_row) return row - 1;
  if (run.parent == Segment::kNone) return -1;
  return pass.runs[run.parent].first_row + pass.runs[run.parent].num_rows - 1;
}

std::vector<int32_t> SourcesOf(const PackedPass& pass, const Context& context) {
  std::vector<int32_t> sources(context.end - context.first);
  for (int at = context.end - 1, run = context.run; at >= context.first; --at) {
    const std::span<const Page> prefix = pass.runs[run].prefix;
    const bool cached = at < std::ssize(prefix);
    while (!cached && at < StartOf(pass, run)) run = pass.runs[run].parent;
    sources[at - context.first] =
        cached ? ~prefix[at] : pass.runs[run].first_row + at - StartOf(pass, run);
  }
  return sources;
}

// Appends the groups' keys to `sources`. Keys that begin as the last ones did are laid over them.
std::vector<SplitAttention::Sequence> Lay(const PackedPass& pass,
                                          std::span<const QueryGroup> groups,
                                          std::vector<int32_t>& sources) {
  std::vector<SplitAttention::Sequence> sequences;
  const auto before = std::ssize(sources);
  auto start = before;
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto& [first_query, context] = groups[i];
    if (i == 0 || context != groups[i - 1].context) {
      const std::vector<int32_t> keys = SourcesOf(pass, context);
      auto [fresh, laid] = std::ranges::mismatch(keys, std::span(sources).subspan(start));
      if (fresh != keys.end() && laid != std::span(sources).end()) {
        start = std::ssize(sources);
        fresh = keys.begin();
      }
      sources.insert(sources.end(), fresh, keys.end());
    }
    sequences.push_back({first_query, static_cast<int32_t>(start), context.end - context.first});
  }
  if (std::ssize(sources) == before) sequences.clear();
  return sequences;
}

}  // namespace

SplitAttention::SplitAttention(const PackedPass& pass, std::span<const int32_t> query_rows,
                               int window, int max_queries) {
  std::array<std::vector<QueryGroup>, kKinds> groups;
  const auto has_room = [&](Kind kind, int query) {
    return query > 0 && query - groups[kind].back().first_query < max_queries;
  };
  const auto add = [&](Kind kind, int query, const Context& context) {
    if (!has_room(kind, query) || groups[kind].back().context != context)
      groups[kind].push_back({query, context});
  };
  std::map<const Page*, int> first_with_prefix;
  std::map<Context, std::vector<int32_t>> sharers;
  for (int query = 0; query < std::ssize(query_rows); ++query) {
    const int row = query_rows[query];
    const Context own = OwnKeys(pass, row, window);
    if (own.first > 0 && pass.FirstSeen(row, window) == 0)
      sharers[SharedKeys(pass, own.run, own.first, first_with_prefix)].push_back(query);
    const bool bidirectional = pass.runs[own.run].bidirectional;
    add(bidirectional ? kCausal : kBidirectional, query, {});
    Context* last = has_room(kCausal, query) ? &groups[kCausal].back().context : nullptr;
    if (!bidirectional && last != nullptr && !last->empty() && last->first == own.first &&
        query_rows[query - 1] == RowBefore(pass, row)) {
      *last = own;
    } else {
      add(bidirectional ? kBidirectional : kCausal, query, own);
    }
  }
  for (const auto& [context, queries] : sharers) {
    for (const int32_t query : queries) {
      add(kShared, static_cast<int>(shared_queries.size()), context);
      shared_queries.push_back(query);
    }
  }
  for (int kind = 0; kind < kKinds; ++kind) parts[kind] = Lay(pass, groups[kind], sources);
}

}  // namespace canvass::cuda
