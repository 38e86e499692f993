#include "scheduler/dispatch/prefix_index.h"

#include <algorithm>

namespace canvass {
namespace {

// The finaliser of SplitMix64.
uint64_t Stir(uint64_t hash, uint64_t value) {
  hash += value + 0x9e3779b97f4a7c15;
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

uint64_t Stir(uint64_t hash, std::string_view text) {
  for (const unsigned char byte : text) hash = Stir(hash, byte);
  return hash;
}

}  // namespace

StateKey::StateKey(std::string_view scope, std::span<const Token> state,
                   std::optional<int> coarse_after)
    : tokens_(static_cast<int>(state.size())) {
  uint64_t hash = Stir(0, scope);
  int hashed = 0;
  for (int start = 0; start < tokens_; start += kBlockTokens) {
    int end = start + kBlockTokens;
    if (coarse_after && end > *coarse_after)
      end += kCoarseBlockTokens - 1 - (end - *coarse_after - 1) % kCoarseBlockTokens;
    for (; hashed < std::min(end, tokens_); ++hashed) hash = Stir(hash, state[hashed]);
    hashes_.push_back(Stir(hash, start));
  }
}

uint64_t StateKey::Affinity(std::string_view worker) const { return Stir(hashes_.back(), worker); }

int PrefixIndex::CachedTokens(const StateKey& state) const {
  const auto end = std::ranges::partition_point(
      state.hashes_, [&](uint64_t hash) { return places_.contains(hash); });
  return std::min(state.tokens_,
                  static_cast<int>(end - state.hashes_.begin()) * StateKey::kBlockTokens);
}

void PrefixIndex::Remember(const StateKey& state) {
  for (auto hash = state.hashes_.rbegin(); hash != state.hashes_.rend(); ++hash) {
    const auto [place, added] = places_.try_emplace(*hash);
    if (!added) order_.erase(place->second);
    place->second = order_.insert(order_.begin(), *hash);
  }
  for (; order_.size() > capacity_; order_.pop_back()) places_.erase(order_.back());
}

}  // namespace canvass
