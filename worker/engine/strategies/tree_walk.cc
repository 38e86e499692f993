#include "worker/engine/strategies/tree_walk.h"

#include <algorithm>
#include <limits>

namespace canvass {
namespace {

// Where two states part, a snapshot is left for a third if it saves at least this many tokens.
constexpr size_t kMinSavedTokens = 16;

}  // namespace

TreeWalk::TreeWalk(const Layout& tree, PrefixCache& cache, const CacheScope& scope,
                   int snapshot_interval)
    : tree_(&tree),
      state_tokens_(tree.nodes[0].tokens.size()),
      cache_(cache),
      scope_(scope),
      snapshot_interval_(snapshot_interval),
      trail_(cache.snapshots()) {
  CountTokensBelow();
  path_.push_back({.node = 0, .end = cache.Root(scope.name), .num_pages = 0});
}

void TreeWalk::CountTokensBelow() {
  tokens_below_.assign(tree_->nodes.size(), 0);
  for (size_t i = tree_->nodes.size() - 1; i > 0; --i) {
    const Layout::Node& node = tree_->nodes[i];
    tokens_below_[node.parent] += tokens_below_[i] + static_cast<int>(node.tokens.size());
  }
}

void TreeWalk::Continue(const Layout& next) {
  tree_ = &next;
  CountTokensBelow();
  while (path_.size() > 1) path_.pop_back();
  pages_.resize(path_[0].num_pages);
  node_ = 0;
  offset_ = static_cast<int>(pages_.size());
}

std::span<const Token> TreeWalk::Rest() const {
  return std::span(tree_->nodes[node_].tokens).subspan(offset_);
}

std::vector<CacheKey> TreeWalk::RestKeys() const {
  if (tree_->depth.keeps_residual()) return tree_->ProbedKeys(scope_, node_, offset_);
  return scope_.Keys(tree_->nodes[node_].tokens, offset_, !past_state());
}

// The tokens of the next segment, if nothing cuts it short.
int TreeWalk::NextPiece() const {
  const int rest = static_cast<int>(Rest().size());
  const int block = tree_->nodes[node_].block;
  return block > 0 ? std::min(block, rest) : rest;
}

// The present node needs no cache if all that depends on it fits in the `room` of this pass.
bool TreeWalk::LeavesCacheOut(int room) const {
  const Layout::Node& node = tree_->nodes[node_];
  const bool kept = !past_state() || node.lasting || tree_->depth.keeps_residual();
  return node.canvas || (!kept && std::ssize(Rest()) + tokens_below_[node_] <= room);
}

int TreeWalk::AddTo(Pass& pass, int max_tokens, bool state_only) {
  int added = 0;
  while (!done() && added < max_tokens && !(state_only && past_state())) {
    if (path_.back().node != node_) Enter();
    const Layout::Node& node = tree_->nodes[node_];
    const int room = max_tokens - added;
    const bool uncached = LeavesCacheOut(room);
    if (!uncached) SkipCached();
    if (!Rest().empty()) {
      int count = NextPiece();
      if ((node.canvas || node.block > 0) && count > room && added > 0) break;
      if (NeedsReplay()) {
        count = Replay(pass, room);
      } else if (uncached) {
        AddSegment(pass, count, {});
      } else {
        count = AddKept(pass, room);
      }
      if (count == 0) break;
      added += count;
    }
    if (Rest().empty()) {
      ++node_;
      offset_ = 0;
    }
  }
  return added;
}

// Goes back up to the parent of the next node, unless that node has been entered.
void TreeWalk::Leave() {
  if (path_.back().node == node_) return;
  while (path_.back().node != tree_->nodes[node_].parent) {
    in_use_.push_back(path_.back().end);
    path_.pop_back();
  }
  pages_.resize(path_.back().num_pages);
}

void TreeWalk::Enter() {
  Leave();
  Step step = path_.back();
  step.node = node_;
  path_.push_back(step);
}

// The cache holds no logits, so a token that is read is computed even if it is cached. Its page is
// then in `pages_` ahead of time.
void TreeWalk::SkipCached() {
  Step& step = path_.back();
  if (pages_.size() > step.num_pages) return;
  const int matched = cache_.Match(step.end, RestKeys(), pages_, tree_->nodes[node_].block);
  const bool reread = matched == std::ssize(Rest()) && !tree_->nodes[node_].readouts.empty();
  const int skipped = tree_->nodes[node_].pooled ? 0 : matched - (reread ? 1 : 0);
  if (skipped == 0) return;
  offset_ += skipped;
  step.num_pages += skipped;
  step.segment = step.prefix = Segment::kNone;
}

// The next length of the state, above `length`, at which a snapshot is due.
size_t TreeWalk::NextInterval(size_t length) const {
  if (snapshot_interval_ == 0 || tree_->nodes[0].block > 0 ||
      length >= tree_->nodes[0].tokens.size()) {
    return std::numeric_limits<int>::max();
  }
  return (length / snapshot_interval_ + 1) * snapshot_interval_;
}

// Whether a snapshot of this length of the path should outlast the walk.
bool TreeWalk::WorthKeeping(size_t length) const {
  const size_t state = tree_->nodes[0].tokens.size();
  size_t end = 0;
  for (const Step& step : path_) {
    end += tree_->nodes[step.node].tokens.size();
    if (end == length && step.node > 0 && tree_->nodes[step.node].lasting) return true;
  }
  return length == state_tokens_ || (length < state && length % snapshot_interval_ == 0);
}

bool TreeWalk::NeedsReplay() const {
  const Step& step = path_.back();
  return snapshot_interval_ > 0 && step.segment == Segment::kNone &&
         cache_.snapshots().Latest(Prefix(step.num_pages)) < static_cast<int>(step.num_pages);
}

// Computes the path again from its latest snapshot, as far as `max_tokens` allow.
int TreeWalk::Replay(Pass& pass, int max_tokens) {
  const size_t goal = path_.back().num_pages;
  const size_t start = cache_.snapshots().Latest(Prefix(goal));
  const bool block = tree_->nodes[0].block > 0;  // Then the path is that one block.
  const size_t stop = block ? goal : std::min(goal, start + max_tokens);
  Segment next{.bidirectional = block,
               .resume = start > 0 ? trail_.Resume(Prefix(start)) : Segment::kNone};
  // A replay that fills the pass gains nothing unless it ends in a snapshot.
  const bool fills = stop >= start + max_tokens;
  const bool parting = stop == goal && !past_state() && goal - start >= kMinSavedTokens;
  const bool lasting = parting || WorthKeeping(stop);
  const Slot last =
      fills || lasting || past_state() ? trail_.Save(Prefix(stop), lasting) : Segment::kNone;
  if (fills && last == Segment::kNone) return 0;

  if (start > 0) {
    next.prefix = static_cast<int>(pass.prefixes.size());
    pass.prefixes.emplace_back(pages_.begin(), pages_.begin() + static_cast<int>(start));
  }
  size_t at = start;
  size_t node_start = 0;
  for (Step& step : path_) {
    while (at < std::min(stop, step.num_pages)) {
      const size_t end = std::min({stop, step.num_pages, NextInterval(at)});
      next.tokens = std::span(tree_->nodes[step.node].tokens).subspan(at - node_start, end - at);
      next.save = end == stop ? last : trail_.Save(Prefix(end), WorthKeeping(end));
      pass.segments.push_back(next);
      next = {.parent = static_cast<int>(pass.segments.size()) - 1};
      at = end;
    }
    if (at > start && at == step.num_pages) step.segment = next.parent;
    node_start = step.num_pages;
  }
  return static_cast<int>(stop - start);
}

int TreeWalk::AddKept(Pass& pass, int max_tokens) {
  Step& step = path_.back();
  std::vector<Page> keep;
  if (pages_.size() == step.num_pages) {
    const size_t wanted = std::min({Rest().size(), static_cast<size_t>(max_tokens),
                                    NextInterval(step.num_pages) - step.num_pages});
    const std::vector<CacheKey> keys = RestKeys();
    const int inserted =
        tree_->nodes[node_].block > 0
            ? cache_.InsertBlock(step.end, std::span(keys).first(NextPiece()), keep)
            : cache_.Insert(step.end, std::span(keys).first(wanted), keep);
    if (inserted == 0) return 0;
    pages_.insert(pages_.end(), keep.begin(), keep.end());
  }
  int count = static_cast<int>(pages_.size() - step.num_pages);
  if (tree_->nodes[node_].pooled) count = std::min(count, max_tokens);
  AddSegment(pass, count, std::move(keep));
  step.num_pages += count;
  const bool continued = !past_state() || !Rest().empty() || tokens_below_[node_] > 0;
  if (snapshot_interval_ > 0 && (continued || tree_->nodes[node_].lasting)) {
    pass.segments.back().save = trail_.Save(Prefix(step.num_pages), WorthKeeping(step.num_pages));
  }
  return count;
}

void TreeWalk::AddSegment(Pass& pass, int num_tokens, std::vector<Page> keep) {
  Step& step = path_.back();
  if (step.segment == Segment::kNone && step.prefix == Segment::kNone && step.num_pages > 0) {
    // Siblings share one prefix, so that attention reads it once for all of them.
    const int prefix = static_cast<int>(pass.prefixes.size());
    pass.prefixes.emplace_back(pages_.begin(), pages_.begin() + static_cast<int>(step.num_pages));
    for (Step& above : path_) {
      if (above.num_pages == step.num_pages) above.prefix = prefix;
    }
  }
  const Layout::Node& node = tree_->nodes[node_];
  Segment segment{.tokens = Rest().first(num_tokens),
                  .parent = step.segment,
                  .prefix = step.segment == Segment::kNone ? step.prefix : Segment::kNone,
                  .bidirectional = node.canvas || node.block > 0,
                  .keep = std::move(keep),
                  .hint = node.hint};
  if (snapshot_interval_ > 0 && segment.prefix != Segment::kNone) {
    segment.resume = trail_.Resume(Prefix(step.num_pages));
  }
  added_.push_back({static_cast<int>(pass.segments.size()), node_, offset_});
  offset_ += num_tokens;
  const int read_tokens = node.pooled ? num_tokens : Rest().empty() ? 1 : 0;
  for (int token = num_tokens - read_tokens; token < num_tokens; ++token) {
    for (Readout readout : node.readouts) {
      if (!node.canvas) readout.offset = token;
      segment.readouts.push_back(readout);
    }
  }
  awaited_readouts_ += static_cast<int>(segment.readouts.size());
  step.segment = static_cast<int>(pass.segments.size());
  pass.segments.push_back(std::move(segment));
}

std::span<const std::vector<float>> TreeWalk::Collect(std::span<const std::vector<float>>& output) {
  const auto own = output.first(awaited_readouts_);
  output = output.subspan(std::exchange(awaited_readouts_, 0));
  if (!done()) Leave();
  std::vector<size_t> forks;
  for (Step& step : path_) {
    step.segment = step.prefix = Segment::kNone;
    forks.push_back(step.num_pages);
  }
  // A next round would go on from the end of the first node.
  if (snapshot_interval_ > 0) trail_.Settle(Prefix(done() ? forks.front() : forks.back()), forks);
  in_use_.clear();
  added_.clear();
  const Layout::Node& last = tree_->nodes.back();
  if (!last.pooled) return own;
  pool_.Add(own, last.readouts.size());
  return done() ? pool_.Means(last.tokens.size()) : own.first(0);
}

}  // namespace canvass
