#include "cli/placement.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

using Flags = std::vector<std::vector<std::string>>;

TEST(PlacementTest, GivesEachGpuOrGroupAWorker) {
  EXPECT_EQ(*PlaceWorkers({.threads = 1}, kWorkerPerGpu, 2),
            (Flags{{"--device=cuda:0"}, {"--device=cuda:1"}}));
  EXPECT_EQ(*PlaceWorkers({.device = "cuda", .tensor_parallel = 2, .threads = 1}, kWorkerPerGpu, 5),
            (Flags{{"--device=cuda:0"}, {"--device=cuda:2"}}));
}

TEST(PlacementTest, ANumberedGpuIsTheFirst) {
  const WorkerSettings settings{.device = "cuda:1", .threads = 1};
  EXPECT_EQ(*PlaceWorkers(settings, kWorkerPerGpu, 4), Flags{{"--device=cuda:1"}});
  EXPECT_EQ(*PlaceWorkers(settings, 2, 4), (Flags{{"--device=cuda:1"}, {"--device=cuda:2"}}));
  EXPECT_EQ(PlaceWorkers(settings, 4, 4).status().message(),
            "4 workers need 4 GPUs, and there are 3 from cuda:1 on");
}

TEST(PlacementTest, OnTheCpuOneWorkerIsGivenItsShareOfMemory) {
  for (const auto& [device, gpus] : {std::pair{"cpu", 4}, {"auto", 0}}) {
    const Flags flags = *PlaceWorkers({.device = device, .threads = 1}, kWorkerPerGpu, gpus);
    ASSERT_EQ(flags.size(), 1);
    EXPECT_EQ(flags[0].at(0), std::string("--device=") + device);
    EXPECT_TRUE(flags[0].at(1).starts_with("--cache-size="));
  }
}

}  // namespace
}  // namespace canvass
