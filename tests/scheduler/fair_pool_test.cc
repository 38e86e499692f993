#include "scheduler/service/fair_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace canvass {
namespace {

TEST(FairPoolTest, ASmallTaskRunsWhileOthersWouldFillEveryThread) {
  for (const bool one_account : {false, true}) {
    std::latch light_has_run(1);
    std::atomic<int> finished = 0;
    {
      FairPool pool(3);
      for (int i = 0; i < 20; ++i) {
        pool.Post(one_account ? "heavy" : std::to_string(i), /*large=*/!one_account, [&] {
          light_has_run.wait();
          ++finished;
        });
      }
      pool.Post("light", /*large=*/false, [&] { light_has_run.count_down(); });
    }
    EXPECT_EQ(finished, 20);
  }
}

}  // namespace
}  // namespace canvass
