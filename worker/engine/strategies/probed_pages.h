// Finds, for an escalation's tokens, the pages that its probes left in the cache.
#pragma once

#include "worker/engine/strategies/tree_walk.h"

namespace canvass {

// Fills in the `probed` pages of the segments that a walk of `tree` has `added` to `pass`, and
// returns how many there are. They are not pinned, so nothing may be added to the cache until the
// pass has run.
int FindProbedPages(const Layout& tree, std::span<const TreeWalk::Added> added,
                    const CacheScope& scope, PrefixCache& cache, Pass& pass);

}  // namespace canvass
