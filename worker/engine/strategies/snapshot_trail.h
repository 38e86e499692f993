// The snapshots that one walk through a tree uses and leaves.
#pragma once

#include <span>
#include <vector>

#include "worker/engine/cache/snapshot_cache.h"

namespace canvass {

// Holds every snapshot of the pass being planned, and between passes just the latest on the walk's
// path. A prefix is given as its pages, which the caller must keep pinned until the next Settle().
class SnapshotTrail {
 public:
  explicit SnapshotTrail(SnapshotCache& cache) : cache_(cache) {}

  // The slot to continue `prefix` from. It must end in a snapshot.
  Slot Resume(std::span<const Page> prefix) {
    return *held_.emplace_back(cache_.Find(prefix.back()));
  }

  // A slot for the end of `prefix`, or Segment::kNone if there is none to be had. A snapshot that
  // is not `lasting` serves this walk only, and is dropped once the walk is past it.
  Slot Save(std::span<const Page> prefix, bool lasting);

  // Call after each pass. `path` is what the walk will continue, and `forks` are the lengths of it
  // that it may come back to.
  void Settle(std::span<const Page> path, std::span<const size_t> forks);

 private:
  struct Temporary {
    size_t length;
    Page page;
  };

  SnapshotCache& cache_;
  std::vector<SnapshotCache::Hold> held_;
  std::vector<Temporary> temporaries_;
};

}  // namespace canvass
