// Remembers which pages of the key/value pool hold which beginnings of prompts.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/cache/snapshot_cache.h"
#include "worker/pass.h"

namespace canvass {

// A token as the cache knows it. CacheScope makes them.
using CacheKey = int64_t;

// A radix tree of tokens over a fixed number of pages. When pages run out, the least recently used
// prompts lose theirs, from the end backwards, and with a page goes its snapshot. It touches no
// tensor. Not thread-safe.
//
// A positive `block` means that `tokens` are read in blocks of that many, each of which sees all of
// itself. A block is matched, added and evicted whole, and never stands in for causal tokens.
class PrefixCache {
  struct Node;

 public:
  // The end of a cached prefix. While it exists the prefix is not evicted. It must not outlive the
  // cache.
  class Pin {
   public:
    Pin(const Pin& other) : Pin(other.cache_, other.node_) {}
    Pin& operator=(const Pin& other) = delete;
    Pin& operator=(Pin&& other) noexcept {
      std::swap(cache_, other.cache_);
      std::swap(node_, other.node_);
      return *this;
    }
    ~Pin();

   private:
    friend class PrefixCache;
    Pin(PrefixCache* cache, Node* node);

    PrefixCache* cache_;
    Node* node_;
  };

  explicit PrefixCache(int num_pages, int num_snapshots = 0);
  ~PrefixCache();

  // The empty prefix. Prompts of different scopes share nothing.
  Pin Root(const std::string& scope = "");

  // How many of `tokens` a prompt could skip: what Match() would find from Root(scope), up to the
  // last snapshot if the cache has slots for any. Changes nothing.
  int Peek(const std::string& scope, std::span<const CacheKey> tokens, int block = 0) const;

  // Moves `at` along as many of `tokens` as are cached. Appends their pages and returns how many.
  int Match(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages, int block = 0);

  // Adds `tokens` after `at`, where Match() has stopped, and moves `at` along. Appends their pages
  // and returns how many: fewer than asked only if all other pages are pinned. They can be matched
  // at once, so the next pass must fill them.
  int Insert(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages);

  // As Insert(), for one block: all of it or none.
  int InsertBlock(Pin& at, std::span<const CacheKey> tokens, std::vector<Page>& pages);

  // Call one of these after each pass. The second forgets what was inserted for a pass that failed,
  // none of which may still be pinned.
  void MarkFilled() { ++passes_; }
  void DiscardUnfilled();

  // Forgets everything that is not pinned.
  void Clear() { Evict(num_pages_); }

  int used_pages() const { return first_untouched_ - static_cast<int>(free_.size()); }

  // Whoever holds a snapshot must keep its page pinned.
  SnapshotCache& snapshots() { return snapshots_; }

 private:
  // Makes room for `count` pages as far as it can, and returns how many of them are free.
  int Vacate(int count);
  std::unique_ptr<Node> NewNode(Node* parent, std::span<const CacheKey> tokens,
                                std::vector<Page>& pages);
  void Evict(int count);
  // Frees a leaf's last `count` pages, and the leaf itself if those are all.
  void Shorten(Node* leaf, int count);
  Node* Split(Node* node, int length);
  // Take a node out of `evictable_`, and put it in if it belongs there.
  void Unlist(Node* node);
  void List(Node* node);

  int num_pages_;
  Page first_untouched_ = 0;  // Used pages are reused first, so that untouched ones cost no memory.
  std::vector<Page> free_;
  std::map<std::string, std::unique_ptr<Node>> roots_;  // By scope.
  std::set<std::pair<uint64_t, Node*>> evictable_;      // Unpinned leaves, oldest first.
  uint64_t clock_ = 0;
  int64_t passes_ = 0;
  SnapshotCache snapshots_;
};

}  // namespace canvass
