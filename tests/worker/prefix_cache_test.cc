#include "worker/engine/cache/prefix_cache.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

using Keys = std::vector<CacheKey>;
using Pages = std::vector<Page>;

// Caches as much of `tokens` as fits, and returns its pages.
Pages Store(PrefixCache& cache, const Keys& tokens) {
  PrefixCache::Pin at = cache.Root();
  Pages pages;
  const int matched = cache.Match(at, tokens, pages);
  cache.Insert(at, std::span(tokens).subspan(matched), pages);
  return pages;
}

int Cached(PrefixCache& cache, const Keys& tokens) {
  PrefixCache::Pin at = cache.Root();
  Pages pages;
  return cache.Match(at, tokens, pages);
}

TEST(PrefixCacheTest, PromptsShareThePagesOfTheirCommonBeginning) {
  PrefixCache cache(10);
  EXPECT_EQ(Store(cache, {1, 2, 3, 4}), (Pages{0, 1, 2, 3}));
  EXPECT_EQ(Store(cache, {1, 2, 9}), (Pages{0, 1, 4}));
  EXPECT_EQ(Store(cache, {1, 2, 3, 4}), (Pages{0, 1, 2, 3}));
  EXPECT_EQ(cache.used_pages(), 5);
}

TEST(PrefixCacheTest, ABlockIsMatchedAndEvictedWhole) {
  PrefixCache cache(8);
  {
    PrefixCache::Pin at = cache.Root();
    Pages pages;
    EXPECT_EQ(cache.InsertBlock(at, Keys{1, 2, 3}, pages), 3);
    EXPECT_EQ(cache.InsertBlock(at, Keys{4, 5, 6}, pages), 3);
    EXPECT_EQ(cache.InsertBlock(at, Keys{7, 8, 9}, pages), 0);
  }
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4, 5, 6, 7}, 3), 6);
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4, 5, 0}, 3), 3);
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4}, 2), 0);
  EXPECT_EQ(Cached(cache, {1, 2, 3}), 0);

  Store(cache, {9, 9, 9});
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4, 5, 6}, 3), 3);
  EXPECT_EQ(cache.used_pages(), 6);
}

TEST(PrefixCacheTest, TheLeastRecentlyUsedPromptLosesItsEnd) {
  PrefixCache cache(8);
  Store(cache, {1, 1, 1, 1});
  Store(cache, {2, 2, 2, 2});
  Store(cache, {1, 1, 1, 1});

  Store(cache, {3, 3, 3});

  EXPECT_EQ(Cached(cache, {1, 1, 1, 1}), 4);
  EXPECT_EQ(Cached(cache, {2, 2, 2, 2}), 1);
  EXPECT_EQ(cache.used_pages(), 8);
}

TEST(PrefixCacheTest, APinnedPromptSurvivesASplitAndAFullCache) {
  PrefixCache cache(6);
  PrefixCache::Pin pin = cache.Root();
  Pages pages;
  cache.Insert(pin, Keys{1, 2, 3, 4}, pages);
  Store(cache, {1, 2, 9});

  EXPECT_EQ(Store(cache, {5, 5, 5, 5}).size(), 2);
  cache.Clear();

  EXPECT_EQ(cache.used_pages(), 4);
  EXPECT_EQ(Store(cache, {1, 2, 3, 4}), pages);
}

TEST(PrefixCacheTest, ASnapshotGoesWithItsPage) {
  PrefixCache cache(6, 2);
  const Pages pages = Store(cache, {1, 2, 3, 4});
  cache.snapshots().Add(pages[1]);
  cache.snapshots().Add(pages[3]);
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4}), 4);
  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3}), 2);

  Store(cache, {5, 5, 5});

  EXPECT_EQ(cache.Peek("", Keys{1, 2, 3, 4}), 2);
  EXPECT_EQ(cache.Peek("", Keys{5, 5, 5}), 0);
}

TEST(SnapshotCacheTest, TheLeastRecentlyUsedThatIsNotHeldGivesUpItsSlot) {
  SnapshotCache cache(3);
  const SnapshotCache::Hold oldest = cache.Add(10);
  const Slot second = *cache.Add(11);
  const Slot third = *cache.Add(12);
  cache.Find(11);

  const SnapshotCache::Hold fourth = cache.Add(13);
  const SnapshotCache::Hold fifth = cache.Add(14);

  EXPECT_EQ(*fourth, third);
  EXPECT_EQ(*fifth, second);
  EXPECT_EQ(cache.Add(15), nullptr);
}

}  // namespace
}  // namespace canvass
