// A scheduler's guess at which states a worker has in its cache. A wrong guess costs only time.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/text/token_tree.h"

namespace canvass {

// A state as hashes of its beginnings, a block longer each. They are the same in every process.
class StateKey {
 public:
  static constexpr int kBlockTokens = 16;

  // `state` must not be empty. Past `coarse_after` tokens, a hash also covers the rest of its
  // coarse block, so that a prediction gives away no more than the worker's cache does.
  StateKey(std::string_view scope, std::span<const Token> state,
           std::optional<int> coarse_after = std::nullopt);

  // A number by which schedulers agree on a state's home without talking: the worker with the
  // highest.
  uint64_t Affinity(std::string_view worker) const;

 private:
  friend class PrefixIndex;

  int tokens_;
  std::vector<uint64_t> hashes_;
};

// Forgets as the worker's cache does: the least recently used, from the end backwards. Not
// thread-safe.
class PrefixIndex {
 public:
  explicit PrefixIndex(int cache_tokens) : capacity_(cache_tokens / StateKey::kBlockTokens) {}

  int CachedTokens(const StateKey& state) const;
  void Remember(const StateKey& state);

 private:
  size_t capacity_;
  std::list<uint64_t> order_;  // Newest first.
  std::unordered_map<uint64_t, std::list<uint64_t>::iterator> places_;
};

}  // namespace canvass
