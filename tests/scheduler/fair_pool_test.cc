#include "scheduler/service/fair_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace canvass {
namespace {

TEST(FairPoolTest, ATaskRunsWhileAnotherAccountsWouldFillEveryThread) {
  std::latch light_has_run(1);
  std::atomic<int> finished = 0;
  {
    FairPool pool(3, 0);
    for (int i = 0; i < 20; ++i) {
      pool.Post("heavy", [&] {
        light_has_run.wait();
        ++finished;
      });
    }
    pool.Post("light", [&] { light_has_run.count_down(); });
  }
  EXPECT_EQ(finished, 20);
}

}  // namespace
}  // namespace canvass
