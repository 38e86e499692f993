#include "common/net/memory_budget.h"

#include <gtest/gtest.h>

#include <list>

namespace canvass {
namespace {

TEST(MemoryBudgetTest, HoweverManyAccountsTakeMuchThereIsRoomForOneThatTakesLittle) {
  for (const int size : {100, 700, 5000, 1'000'000}) {
    for (const int accounts : {1, 3, 1000}) {
      MemoryBudget budget(10'000);
      std::list<MemoryBudget::Lease> heavy;
      for (int i = 0; i < 2000; ++i)
        heavy.emplace_back(budget, std::to_string(i % accounts)).Take(size).IgnoreError();
      EXPECT_GT(budget.used(), 4000);
      EXPECT_LT(budget.used(), 10'000);
      EXPECT_TRUE(MemoryBudget::Lease(budget, "light").Take(20).ok()) << size << " " << accounts;
      heavy.clear();
      EXPECT_EQ(budget.used(), 0);
    }
  }
}

}  // namespace
}  // namespace canvass
