#include "worker/strategies/snapshot_trail.h"

#include <algorithm>

namespace canvass {

Slot SnapshotTrail::Save(std::span<const Page> prefix, bool lasting) {
  SnapshotCache::Hold hold = cache_.Add(prefix.back());
  if (hold == nullptr) return Segment::kNone;
  if (!lasting) passing_.push_back({prefix.size(), prefix.back()});
  return *held_.emplace_back(std::move(hold));
}

void SnapshotTrail::Settle(std::span<const Page> path, std::span<const size_t> forks) {
  held_.clear();
  const size_t latest = cache_.Latest(path);
  if (latest > 0) Resume(path.first(latest));
  std::erase_if(passing_, [&](const Passing& passing) {
    const bool on_path = passing.length <= path.size() && path[passing.length - 1] == passing.page;
    if (on_path &&
        (passing.length == latest || std::ranges::binary_search(forks, passing.length))) {
      return false;
    }
    cache_.Drop(passing.page);
    return true;
  });
}

}  // namespace canvass
