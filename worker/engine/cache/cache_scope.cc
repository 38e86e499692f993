#include "worker/engine/cache/cache_scope.h"

#include <algorithm>
#include <string_view>

#include "common/text/token_tree.h"

namespace canvass {

// A key's upper half is a hash of its whole block, so two blocks that differ anywhere part at their
// first tokens. Its lower half is the token, so a collision cannot give a wrong page.
std::vector<CacheKey> CacheScope::Keys(std::span<const Token> node, size_t first,
                                       bool is_prompt) const {
  std::vector<CacheKey> keys(node.begin() + static_cast<ptrdiff_t>(first), node.end());
  if (!public_tokens) return keys;
  const size_t begin = is_prompt ? *public_tokens : 0;
  const size_t end = std::min<size_t>(node.size(), is_prompt ? prompt_tokens : INT_MAX);
  for (size_t at = std::max(first, begin); at < node.size() && begin < end;) {
    const size_t own = std::min(at, end - 1);
    const size_t start = own - (own - begin) % kCoarseBlockTokens;
    const auto block = node.subspan(start, std::min<size_t>(kCoarseBlockTokens, end - start));
    const size_t hash = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(block.data()), block.size_bytes()});
    const size_t stop = start + block.size() == end ? node.size() : start + block.size();
    for (; at < stop; ++at) keys[at - first] |= static_cast<CacheKey>(hash << 32);
  }
  return keys;
}

}  // namespace canvass
