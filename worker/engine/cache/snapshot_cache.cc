#include "worker/engine/cache/snapshot_cache.h"

#include <algorithm>

namespace canvass {

int SnapshotCache::Latest(std::span<const Page> pages) const {
  size_t length = pages.size();
  while (length > 0 && !by_page_.contains(pages[length - 1])) --length;
  return static_cast<int>(length);
}

SnapshotCache::Hold SnapshotCache::Find(Page page) {
  if (!by_page_.contains(page)) return nullptr;
  const auto entry = by_page_.at(page);
  entries_.splice(entries_.end(), entries_, entry);
  return entry->hold;
}

SnapshotCache::Hold SnapshotCache::Add(Page page) {
  if (by_page_.contains(page)) return nullptr;
  if (size() == num_slots_) {
    const auto unheld = std::ranges::find_if(
        entries_, [](const Entry& entry) { return entry.hold.use_count() == 1; });
    if (unheld == entries_.end()) return nullptr;
    Drop(unheld->page);
  }
  if (free_.empty()) free_.push_back(first_untouched_++);
  by_page_[page] = entries_.insert(entries_.end(), {page, std::make_shared<Slot>(free_.back())});
  free_.pop_back();
  return entries_.back().hold;
}

void SnapshotCache::Drop(Page page) {
  const auto found = by_page_.find(page);
  if (found == by_page_.end() || found->second->hold.use_count() > 1) return;
  free_.push_back(*found->second->hold);
  entries_.erase(found->second);
  by_page_.erase(found);
}

void SnapshotCache::DropSlot(Slot slot) {
  const auto found =
      std::ranges::find(entries_, slot, [](const Entry& entry) { return *entry.hold; });
  if (found != entries_.end()) Drop(found->page);
}

}  // namespace canvass
