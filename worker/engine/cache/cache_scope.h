// Decides how much of one job's cached tokens another job can find.
#pragma once

#include <climits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/engine/cache/prefix_cache.h"

namespace canvass {

// Jobs share cached tokens only within scopes of one name.
struct CacheScope {
  std::string name;
  // It is set if the callers of this scope cannot be told apart. Then a prompt's first
  // `public_tokens`, which all of them know, match as usual. The rest of it, and each later node,
  // match only in whole blocks of kCoarseBlockTokens, so that nobody can guess one token at a time.
  std::optional<int> public_tokens;
  // The tokens after these were generated, and match along with the prompt's last block.
  int prompt_tokens = INT_MAX;

  // The keys of a node's tokens from `first` on. `is_prompt` says that the node is the root.
  std::vector<CacheKey> Keys(std::span<const Token> node, size_t first = 0,
                             bool is_prompt = true) const;
};

}  // namespace canvass
