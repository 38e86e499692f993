#include "worker/cache/prefix_cache.h"

#include <algorithm>

namespace canvass {

struct PrefixCache::Node {
  Node* parent = nullptr;
  std::vector<Token> tokens;
  std::vector<Page> pages;
  std::map<Token, std::unique_ptr<Node>> children;  // By their first token.
  int pins = 0;
  uint64_t last_used = 0;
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

int PrefixCache::Peek(const std::string& scope, std::span<const Token> tokens) const {
  const auto root = roots_.find(scope);
  if (root == roots_.end()) return 0;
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
  if (node->parent != nullptr && node->pins == 0 && node->children.empty()) {
    evictable_.emplace(node->last_used, node);
  }
}

// Moves the first `length` tokens into a new parent, so that pins on `node` keep their meaning.
PrefixCache::Node* PrefixCache::Split(Node* node, int length) {
  std::unique_ptr<Node>& owner = node->parent->children.at(node->tokens.front());
  auto upper = std::make_unique<Node>();
  upper->parent = std::exchange(node->parent, upper.get());
  upper->tokens.assign(node->tokens.begin(), node->tokens.begin() + length);
  upper->pages.assign(node->pages.begin(), node->pages.begin() + length);
  node->tokens.erase(node->tokens.begin(), node->tokens.begin() + length);
  node->pages.erase(node->pages.begin(), node->pages.begin() + length);
  upper->children[node->tokens.front()] = std::move(owner);
  owner = std::move(upper);
  return owner.get();
}

int PrefixCache::Match(Pin& at, std::span<const Token> tokens, std::vector<Page>& pages) {
  Node* node = at.node_;
  int matched = 0;
  while (matched < std::ssize(tokens)) {
    const auto child = node->children.find(tokens[matched]);
    if (child == node->children.end()) break;
    node = child->second.get();
    const auto common = static_cast<int>(
        std::ranges::mismatch(node->tokens, tokens.subspan(matched)).in1 - node->tokens.begin());
    if (common < std::ssize(node->tokens)) node = Split(node, common);
    pages.insert(pages.end(), node->pages.begin(), node->pages.end());
    matched += common;
  }
  at = Pin(this, node);
  return matched;
}

int PrefixCache::Insert(Pin& at, std::span<const Token> tokens, std::vector<Page>& pages) {
  Evict(static_cast<int>(tokens.size()) - (num_pages_ - used_pages()));
  const int count = std::min(static_cast<int>(tokens.size()), num_pages_ - used_pages());
  if (count == 0) return 0;

  auto node = std::make_unique<Node>();
  node->parent = at.node_;
  node->tokens.assign(tokens.begin(), tokens.begin() + count);
  for (int i = 0; i < count; ++i) {
    if (free_.empty()) free_.push_back(first_untouched_++);
    node->pages.push_back(free_.back());
    free_.pop_back();
  }
  pages.insert(pages.end(), node->pages.begin(), node->pages.end());
  const auto added = at.node_->children.emplace(tokens.front(), std::move(node)).first;
  at = Pin(this, added->second.get());
  return count;
}

void PrefixCache::Evict(int count) {
  while (count > 0 && !evictable_.empty()) {
    Node* leaf = evictable_.begin()->second;
    const int taken = std::min(count, static_cast<int>(leaf->pages.size()));
    free_.insert(free_.end(), leaf->pages.rbegin(), leaf->pages.rbegin() + taken);
    for (const Page page : std::span(leaf->pages).last(taken)) snapshots_.Drop(page);
    count -= taken;
    if (taken < std::ssize(leaf->pages)) {
      leaf->pages.resize(leaf->pages.size() - taken);
      leaf->tokens.resize(leaf->pages.size());
      return;
    }
    Node* parent = leaf->parent;
    const Token key = leaf->tokens.front();
    parent->last_used = std::max(parent->last_used, leaf->last_used);
    Unlist(leaf);
    parent->children.erase(key);
    List(parent);
  }
}

void PrefixCache::Clear() { Evict(num_pages_); }

}  // namespace canvass
