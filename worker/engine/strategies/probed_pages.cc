#include "worker/engine/strategies/probed_pages.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace canvass {

int FindProbedPages(const Layout& tree, std::span<const TreeWalk::Added> added,
                    const CacheScope& scope, PrefixCache& cache, Pass& pass) {
  struct Match {
    PrefixCache::Pin end;
    std::vector<Page> pages;  // Of the node's own tokens.
    bool whole;               // Whether the node's whole prompt was found.
  };
  std::map<int, Match> matches;  // By node, under the parent of the first.
  matches.emplace(-1, Match{cache.Root(scope.name), {}, true});
  int found = 0;
  for (const auto [index, node, offset] : added) {
    std::vector<int> unmatched;
    for (int i = node; !matches.contains(i); i = tree.nodes[i].parent) unmatched.push_back(i);
    for (const int i : std::views::reverse(unmatched)) {
      const Match& above = matches.at(tree.nodes[i].parent);
      Match& own = matches.emplace(i, Match{above.end, {}, false}).first->second;
      if (above.whole) cache.Match(own.end, tree.ProbedKeys(scope, i, 0), own.pages);
      own.whole = own.pages.size() == tree.nodes[i].tokens.size();
    }
    Segment& segment = pass.segments[index];
    auto pages =
        matches.at(node).pages | std::views::drop(offset) | std::views::take(segment.tokens.size());
    segment.probed.assign(pages.begin(), pages.end());
    found += static_cast<int>(segment.probed.size());
  }
  return found;
}

}  // namespace canvass
