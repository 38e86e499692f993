#include "worker/engine/cache/prefix_cache.h"

#include <algorithm>

namespace canvass {

struct PrefixCache::Node {
  Node* parent = nullptr;
  std::vector<CacheKey> tokens;
  std::vector<Page> pages;
  std::map<CacheKey, std::unique_ptr<Node>> children;             // By their first token.
  std::map<std::vector<CacheKey>, std::unique_ptr<Node>> blocks;  // By all their tokens.
  bool is_block = false;
  int pins = 0;
  uint64_t last_used = 0;
  int64_t pass = -1;  // The one that fills its pages.

  // The child that is the block of `text` from `first`, or null.
  Node* FindBlock(std::span<const CacheKey> text, size_t first, size_t block) const {
    const auto own = text.subspan(first, std::min(block, text.size() - first));
    const auto found = blocks.find({own.begin(), own.end()});
    return found == blocks.end() ? nullptr : found->second.get();
  }
};

PrefixCache::Pin::Pin(PrefixCache* cache, Node* node) : cache_(cache), node_(node) {
  cache_->Unlist(node_);
  ++node_->pins;
}

PrefixCache::Pin::~Pin() {
  --node_->pins;
  node_->last_used = ++cache_->clock_;
  cache_->List(node_);
}

PrefixCache::PrefixCache(int num_pages, int num_snapshots)
    : num_pages_(num_pages), snapshots_(num_snapshots) {}

// Evicting leaf by leaf avoids a destructor call as deep as the tree.
PrefixCache::~PrefixCache() { Clear(); }

PrefixCache::Pin PrefixCache::Root(const std::string& scope) {
  std::unique_ptr<Node>& root = roots_[scope];
  if (root == nullptr) root = std::make_unique<Node>();
  return {this, root.get()};
}

int PrefixCache::Peek(const std::string& scope, std::span<const CacheKey> tokens, int block) const {
  const auto root = roots_.find(scope);
  if (root == roots_.end()) return 0;
  if (block > 0) {
    size_t matched = 0;
    for (const Node* node = root->second.get();
         (node = node->FindBlock(tokens, matched, block)) != nullptr;) {
      matched += node->tokens.size();
    }
    return static_cast<int>(matched);
  }
  auto rest = tokens.begin();
  std::vector<Page> pages;
  for (const Node* node = root->second.get(); rest != tokens.end();) {
    const auto child = node->children.find(*rest);
    if (child == node->children.end()) break;
    node = child->second.get();
    const auto ends = std::mismatch(node->tokens.begin(), node->tokens.end(), rest, tokens.end());
    pages.insert(pages.end(), node->pages.begin(), node->pages.begin() + (ends.second - rest));
    rest = ends.second;
    if (ends.first != node->tokens.end()) break;
  }
  return snapshots_.num_slots() > 0 ? snapshots_.Latest(pages) : static_cast<int>(pages.size());
}

void PrefixCache::Unlist(Node* node) { evictable_.erase({node->last_used, node}); }

void PrefixCache::List(Node* node) {
  if (node->parent != nullptr && node->pins == 0 && node->children.empty() &&
      node->blocks.empty()) {
    evictable_.emplace(node->last_used, node);
  }
}

// Moves the first `length` tokens into a new parent, so that pins on `node` keep their meaning.
PrefixCache::Node* PrefixCache::Split(Node* node, int length) {
  std::unique_ptr<Node>& owner = node->parent->children.at(node->tokens.front());
  auto upper = std::make_unique<Node>();
  upper->parent = std::exchange(node->parent, upper.get());
  upper->pass = node->pass;
  upper->tokens.assign(node->tokens.begin(), node->tokens.begin() + length);
  upper->pages.assign(node->pages.begin(), node->pages.begin() + length);
  node->tokens.erase(node->tokens.begin(), node->tokens.begin() + length);
  node->pages.erase(node->pages.begin(), node->pages.begin() + length);
  upper->children[node->tokens.front()] = std::move(owner);
  owner = std::move(upper);
  return owner.get();
}

int PrefixCache::Match(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages,
                       int block) {
  Node* node = at.node_;
  int matched = 0;
  while (matched < std::ssize(tokens)) {
    if (block > 0) {
      Node* next = node->FindBlock(tokens, matched, block);
      if (next == nullptr) break;
      node = next;
    } else {
      const auto child = node->children.find(tokens[matched]);
      if (child == node->children.end()) break;
      node = child->second.get();
      const auto common = static_cast<int>(
          std::ranges::mismatch(node->tokens, tokens.subspan(matched)).in1 - node->tokens.begin());
      if (common < std::ssize(node->tokens)) node = Split(node, common);
    }
    pages.insert(pages.end(), node->pages.begin(), node->pages.end());
    matched += static_cast<int>(node->pages.size());
  }
  at = Pin(this, node);
  return matched;
}

int PrefixCache::Vacate(int count) {
  Evict(count - (num_pages_ - used_pages()));
  return std::min(count, num_pages_ - used_pages());
}

std::unique_ptr<PrefixCache::Node> PrefixCache::NewNode(Node* parent,
                                                        std::span<const CacheKey> tokens,
                                                        std::vector<Page>& pages) {
  auto node = std::make_unique<Node>();
  node->parent = parent;
  node->pass = passes_;
  node->tokens.assign(tokens.begin(), tokens.end());
  while (node->pages.size() < tokens.size()) {
    if (free_.empty()) free_.push_back(first_untouched_++);
    node->pages.push_back(free_.back());
    free_.pop_back();
  }
  pages.insert(pages.end(), node->pages.begin(), node->pages.end());
  return node;
}

int PrefixCache::Insert(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages) {
  const int count = Vacate(static_cast<int>(tokens.size()));
  if (count == 0) return 0;
  std::unique_ptr<Node>& added = at.node_->children[tokens.front()];
  added = NewNode(at.node_, tokens.first(count), pages);
  at = Pin(this, added.get());
  return count;
}

int PrefixCache::InsertBlock(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages) {
  const int count = static_cast<int>(tokens.size());
  if (Vacate(count) < count) return 0;
  std::unique_ptr<Node>& added = at.node_->blocks[{tokens.begin(), tokens.end()}];
  added = NewNode(at.node_, tokens, pages);
  added->is_block = true;
  at = Pin(this, added.get());
  return count;
}

void PrefixCache::Evict(int count) {
  while (count > 0 && !evictable_.empty()) {
    Node* leaf = evictable_.begin()->second;
    const int size = static_cast<int>(leaf->pages.size());
    const int taken = leaf->is_block ? size : std::min(count, size);
    Shorten(leaf, taken);
    count -= taken;
  }
}

void PrefixCache::Shorten(Node* leaf, int count) {
  free_.insert(free_.end(), leaf->pages.rbegin(), leaf->pages.rbegin() + count);
  for (const Page page : std::span(leaf->pages).last(count)) snapshots_.Drop(page);
  if (count < std::ssize(leaf->pages)) {
    leaf->pages.resize(leaf->pages.size() - count);
    leaf->tokens.resize(leaf->pages.size());
    return;
  }
  Node* parent = leaf->parent;
  parent->last_used = std::max(parent->last_used, leaf->last_used);
  Unlist(leaf);
  if (leaf->is_block) {
    parent->blocks.erase(parent->blocks.find(leaf->tokens));
  } else {
    parent->children.erase(parent->children.find(leaf->tokens.front()));
  }
  List(parent);
}

void PrefixCache::DiscardUnfilled() {
  for (auto [used, node] : std::vector(evictable_.begin(), evictable_.end())) {
    while (node->pass == passes_ && evictable_.contains({node->last_used, node})) {
      Node* leaf = std::exchange(node, node->parent);
      Shorten(leaf, static_cast<int>(leaf->pages.size()));
    }
  }
}

}  // namespace canvass
