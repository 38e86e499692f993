// One request's progress through its token tree.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "worker/engine/cache/cache_scope.h"
#include "worker/engine/strategies/layout.h"
#include "worker/engine/strategies/mean_pool.h"
#include "worker/engine/strategies/snapshot_trail.h"

namespace canvass {

// Feeds a tree into passes in depth-first order, skipping what is cached. It keeps in the cache
// the state, and whatever else a later pass has to continue. Between passes it pins one path of
// the tree, so it can always finish if pages are free for the longest.
//
// A model with recurrent layers can continue only from a snapshot. The walk saves one wherever it
// keeps tokens that something will continue, and at intervals in the state. Where one is missing,
// it replays the cached tokens from the latest before.
class TreeWalk {
 public:
  // A segment of the pass being planned, which begins at that offset of that node.
  struct Added {
    int segment;
    int node;
    int offset;
  };

  // All three must outlive the walk. `snapshot_interval` is 0 for a model that
  // needs no snapshots.
  TreeWalk(const Layout& tree, PrefixCache& cache, const CacheScope& scope,
           int snapshot_interval = 0);

  // Adds up to `max_tokens` tokens to `pass`, stopping early at the end of the state if
  // `state_only`. Returns how many. A block is never cut, so the first may be more than that. Call
  // at most once a pass, unless it added none.
  int AddTo(Pass& pass, int max_tokens, bool state_only);

  // What that has added, apart from replays.
  std::span<const Added> added() const { return added_; }

  // Call once that pass has run. Takes this walk's read-outs from the front of `output`.
  std::span<const std::vector<float>> Collect(std::span<const std::vector<float>>& output);

  // Call once done, to walk a next round that `extends_previous`. That costs nothing for the tokens
  // that the two share.
  void Continue(const Layout& next);

  // The index of the first node whose read-outs have not been added to a pass.
  int next_node() const { return node_; }
  bool past_state() const { return node_ > 0; }
  bool done() const { return node_ == std::ssize(tree_->nodes); }
  // The tokens before the next one on its path, which it attends to.
  int context_tokens() const { return static_cast<int>(pages_.size()); }

 private:
  // A node on the way from the root to the current one.
  struct Step {
    int node;
    // The cached part of the path up to here: where it ends, and its length in `pages_`.
    PrefixCache::Pin end;
    size_t num_pages;
    // How to continue from here in the pass being planned, once that is known.
    int segment = Segment::kNone;
    int prefix = Segment::kNone;
  };

  void CountTokensBelow();
  void Leave();
  void Enter();
  bool LeavesCacheOut(int room) const;
  void SkipCached();
  bool NeedsReplay() const;
  int Replay(Pass& pass, int max_tokens);
  int AddKept(Pass& pass, int max_tokens);
  void AddSegment(Pass& pass, int num_tokens, std::vector<Page> keep);
  size_t NextInterval(size_t length) const;
  bool WorthKeeping(size_t length) const;
  std::span<const Page> Prefix(size_t length) const { return std::span(pages_).first(length); }
  std::span<const Token> Rest() const;
  std::vector<CacheKey> RestKeys() const;
  int NextPiece() const;

  const Layout* tree_;
  const size_t state_tokens_;  // Of the first round.
  PrefixCache& cache_;
  const CacheScope& scope_;
  const size_t snapshot_interval_;
  std::vector<int> tokens_below_;  // For each node, the tokens of all its descendants.
  int node_ = 0;                   // The next token to add is number `offset_` of this node.
  int offset_ = 0;
  std::vector<Step> path_;
  std::vector<Page> pages_;
  std::vector<PrefixCache::Pin> in_use_;  // Left behind, but needed by the pass being planned.
  std::vector<Added> added_;
  SnapshotTrail trail_;
  int awaited_readouts_ = 0;
  MeanPool pool_;
};

}  // namespace canvass
