#include "worker/engine/strategies/snapshot_trail.h"

#include <algorithm>

namespace canvass {

Slot SnapshotTrail::Save(std::span<const Page> prefix, bool lasting) {
  // If another walk has saved it, it must stay for this one too.
  if (SnapshotCache::Hold saved = cache_.Find(prefix.back())) held_.push_back(std::move(saved));
  SnapshotCache::Hold hold = cache_.Add(prefix.back());
  if (hold == nullptr) return Segment::kNone;
  if (!lasting) temporaries_.push_back({prefix.size(), prefix.back()});
  return *held_.emplace_back(std::move(hold));
}

void SnapshotTrail::Settle(std::span<const Page> path, std::span<const size_t> forks) {
  held_.clear();
  const size_t latest = cache_.Latest(path);
  if (latest > 0) Resume(path.first(latest));
  std::erase_if(temporaries_, [&](const Temporary& temporary) {
    const bool on_path =
        temporary.length <= path.size() && path[temporary.length - 1] == temporary.page;
    if (on_path &&
        (temporary.length == latest || std::ranges::binary_search(forks, temporary.length))) {
      return false;
    }
    cache_.Drop(temporary.page);
    return true;
  });
}

}  // namespace canvass
