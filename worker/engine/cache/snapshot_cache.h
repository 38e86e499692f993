// Remembers which slots of the snapshot pool hold the ends of which cached prefixes.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "worker/pass.h"

namespace canvass {

// A snapshot is known by the page of the last token that it has seen. When slots run out, the least
// recently used snapshot that nobody holds gives up its own. Not thread-safe.
class SnapshotCache {
 public:
  // While one exists, its slot is given to no other snapshot. It must not outlive the cache.
  using Hold = std::shared_ptr<const Slot>;

  explicit SnapshotCache(int num_slots) : num_slots_(num_slots) {}
  SnapshotCache(const SnapshotCache&) = delete;
  SnapshotCache& operator=(const SnapshotCache&) = delete;

  int num_slots() const { return num_slots_; }
  int size() const { return static_cast<int>(entries_.size()); }

  // The length of the longest beginning of `pages` that ends in a snapshot.
  int Latest(std::span<const Page> pages) const;

  // Null if `page` has no snapshot. Counts as a use.
  Hold Find(Page page);

  // A slot for a new snapshot, which the next pass must fill. Null if `page` has one already, or if
  // all are held.
  Hold Add(Page page);

  // Frees the slot of `page`, unless it has none or someone holds it.
  void Drop(Page page);
  // The same for the snapshot in `slot`, if there is one.
  void DropSlot(Slot slot);

 private:
  struct Entry {
    Page page;
    Hold hold;
  };

  int num_slots_;
  Slot first_untouched_ = 0;  // Used slots are reused first, so that untouched ones cost no memory.
  std::vector<Slot> free_;
  std::list<Entry> entries_;  // Least recently used first.
  std::unordered_map<Page, std::list<Entry>::iterator> by_page_;
};

}  // namespace canvass
