#include "worker/kernels/cuda/split_attention.h"

#include <algorithm>

namespace canvass::cuda {
namespace {

// The keys at positions [first, end) on the way to the end of `run`.
struct Context {
  int run = Segment::kNone;
  int first = 0;
  int end = 0;

  bool empty() const { return first == end; }
  bool operator==(const Context&) const = default;
};

struct QueryGroup {
  int first_query;
  Context context;
};

int EndOf(const PackedPass& pass, int run) {
  return pass.positions[pass.runs[run].first_row] + pass.runs[run].num_rows;
}

// For each run, the beginning of its context that it reads together with other runs. That is the
// cached prefix, or reaches down to a fork where copying the rows between would cost more.
std::vector<Context> SharedContexts(const PackedPass& pass) {
  const int count = static_cast<int>(pass.runs.size());
  std::vector<int> leaves(count);
  for (int i = count - 1; i >= 0; --i) {
    leaves[i] = std::max(leaves[i], 1);
    if (pass.runs[i].parent != Segment::kNone) leaves[pass.runs[i].parent] += leaves[i];
  }
  std::vector<Context> shared(count);
  int last_root = Segment::kNone;
  for (int i = 0; i < count; ++i) {
    const PackedPass::Run& run = pass.runs[i];
    if (run.parent != Segment::kNone) {
      const int end = EndOf(pass, run.parent);
      const int64_t copies = int64_t{leaves[run.parent] - 1} * (end - shared[run.parent].end);
      const bool forks = leaves[i] < leaves[run.parent];
      shared[i] = forks && copies >= end ? Context{run.parent, 0, end} : shared[run.parent];
    } else if (!run.prefix.empty()) {
      if (last_root == Segment::kNone || pass.runs[last_root].prefix.data() != run.prefix.data()) {
        last_root = i;
      }
      shared[i] = {last_root, 0, static_cast<int>(run.prefix.size())};
    }
  }
  return shared;
}

// The row of the token before `row` in its prompt, or -1 if that is not in the pass.
int RowBefore(const PackedPass& pass, int row) {
  const PackedPass::Run& run = pass.runs[pass.run_of_row[row]];
  if (row > run.first_row) return row - 1;
  if (run.parent == Segment::kNone) return -1;
  return pass.runs[run.parent].first_row + pass.runs[run.parent].num_rows - 1;
}

std::vector<int32_t> SourcesOf(const PackedPass& pass, const Context& context) {
  std::vector<int32_t> sources;
  if (context.empty()) return sources;
  const std::span<const Page> prefix = pass.runs[context.run].prefix;
  const std::vector<int32_t> lineage = pass.Lineage(context.run);
  for (int64_t at = context.first; at < context.end; ++at) {
    sources.push_back(at < std::ssize(prefix) ? ~prefix[at] : lineage[at - prefix.size()]);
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
  for (const QueryGroup& group : groups) {
    const std::vector<int32_t> keys = SourcesOf(pass, group.context);
    auto [fresh, laid] = std::ranges::mismatch(keys, std::span(sources).subspan(start));
    if (fresh != keys.end() && laid != std::span(sources).end()) {
      start = std::ssize(sources);
      fresh = keys.begin();
    }
    sources.insert(sources.end(), fresh, keys.end());
    sequences.push_back(
        {group.first_query, static_cast<int32_t>(start), static_cast<int32_t>(keys.size())});
  }
  if (std::ssize(sources) == before) sequences.clear();
  return sequences;
}

}  // namespace

SplitAttention::SplitAttention(const PackedPass& pass, std::span<const int32_t> query_rows,
                               int window) {
  // Behind a window, rows see different beginnings, and none is shared.
  const bool windowed =
      std::ranges::any_of(query_rows, [&](int row) { return pass.FirstSeen(row, window) > 0; });
  causal_window = windowed ? window : 0;
  const std::vector<Context> shared =
      windowed ? std::vector<Context>(pass.runs.size()) : SharedContexts(pass);

  std::array<std::vector<QueryGroup>, kKinds> groups;
  const auto add = [&](Kind kind, int query, const Context& context) {
    if (query == 0 || groups[kind].back().context != context) {
      groups[kind].push_back({query, context});
    }
  };
  for (int query = 0; query < std::ssize(query_rows); ++query) {
    const int row = query_rows[query];
    const int run = pass.run_of_row[row];
    const int first = std::max(shared[run].end, pass.FirstSeen(row, window));
    add(kShared, query, shared[run]);
    if (pass.runs[run].bidirectional) {
      add(kCausal, query, {});
      add(kBidirectional, query, {run, first, EndOf(pass, run)});
      continue;
    }
    add(kBidirectional, query, {});
    const Context own{run, first, pass.positions[row] + 1};
    Context* last = query > 0 ? &groups[kCausal].back().context : nullptr;
    if (last != nullptr && !last->empty() && query_rows[query - 1] == RowBefore(pass, row) &&
        (windowed || last->first == first)) {
      *last = {run, last->first, own.end};
    } else {
      add(kCausal, query, own);
    }
  }
  for (int kind = 0; kind < kKinds; ++kind) parts[kind] = Lay(pass, groups[kind], sources);
}

}  // namespace canvass::cuda
