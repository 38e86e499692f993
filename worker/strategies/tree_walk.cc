#include "worker/strategies/tree_walk.h"

#include <algorithm>

namespace canvass {

TreeWalk::TreeWalk(const TokenTree& tree, PrefixCache& cache, const std::string& scope)
    : tree_(tree), cache_(cache), tokens_below_(tree.nodes.size()) {
  for (size_t i = tree.nodes.size() - 1; i > 0; --i) {
    const TokenTree::Node& node = tree.nodes[i];
    tokens_below_[node.parent] += tokens_below_[i] + static_cast<int>(node.tokens.size());
  }
  path_.push_back({.node = 0, .end = cache.Root(scope), .num_pages = 0});
}

std::span<const Token> TreeWalk::Rest() const {
  return std::span(tree_.nodes[node_].tokens).subspan(offset_);
}

int TreeWalk::AddTo(Pass& pass, int max_tokens, bool state_only) {
  int added = 0;
  while (!done() && added < max_tokens && !(state_only && past_state())) {
    if (path_.back().node != node_) Enter();
    const int rest = static_cast<int>(Rest().size());
    if (past_state() && rest + tokens_below_[node_] <= max_tokens - added) {
      AddSegment(pass, rest, {});  // All that needs it is in this pass.
      added += rest;
    } else {
      added += AddKept(pass, max_tokens - added);
    }
    if (!Rest().empty()) break;
    ++node_;
    offset_ = 0;
  }
  return added;
}

void TreeWalk::Enter() {
  while (path_.back().node != tree_.nodes[node_].parent) {
    in_use_.push_back(path_.back().end);
    path_.pop_back();
  }
  Step step = path_.back();
  step.node = node_;
  pages_.resize(step.num_pages);
  path_.push_back(step);
}

int TreeWalk::AddKept(Pass& pass, int max_tokens) {
  Step& step = path_.back();
  const int matched = cache_.Match(step.end, Rest(), pages_);
  // The cache holds no logits, so a token that is read is computed even if it is cached.
  const bool reread = matched == std::ssize(Rest()) && !tree_.nodes[node_].labels.empty();
  if (const int skipped = matched - (reread ? 1 : 0); skipped > 0) {
    offset_ += skipped;
    cached_tokens_ += skipped;
    step.num_pages += skipped;
    step.segment = step.prefix = Segment::kNone;
  }
  std::vector<Page> keep;
  const int count =
      reread ? 1
             : cache_.Insert(step.end, Rest().first(std::min<size_t>(Rest().size(), max_tokens)),
                             keep);
  pages_.insert(pages_.end(), keep.begin(), keep.end());
  if (count > 0) AddSegment(pass, count, std::move(keep));
  step.num_pages = pages_.size();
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
  Segment segment{.tokens = Rest().first(num_tokens),
                  .parent = step.segment,
                  .prefix = step.segment == Segment::kNone ? step.prefix : Segment::kNone,
                  .keep = std::move(keep)};
  offset_ += num_tokens;
  if (const auto& labels = tree_.nodes[node_].labels; Rest().empty() && !labels.empty()) {
    segment.readouts.push_back({.offset = num_tokens - 1, .labels = labels});
    ++awaited_readouts_;
  }
  step.segment = static_cast<int>(pass.segments.size());
  pass.segments.push_back(std::move(segment));
}

void TreeWalk::Collect(std::span<const std::vector<float>>& output) {
  for (const std::vector<float>& values : output.first(awaited_readouts_)) {
    logits_.insert(logits_.end(), values.begin(), values.end());
  }
  output = output.subspan(std::exchange(awaited_readouts_, 0));
  in_use_.clear();
  for (Step& step : path_) step.segment = step.prefix = Segment::kNone;
}

}  // namespace canvass
