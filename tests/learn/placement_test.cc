#include "client/placement.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

using Names = std::vector<std::string>;

Names Devices(const WorkerSettings& settings, int workers, int gpus) {
  Names devices;
  const std::vector<WorkerSettings> placed = PlaceWorkers(settings, workers, gpus).value();
  for (const WorkerSettings& worker : placed) devices.push_back(worker.device);
  return devices;
}

TEST(PlacementTest, GivesEachGpuOrGroupAWorker) {
  EXPECT_EQ(Devices({}, kWorkerPerGpu, 2), (Names{"cuda:0", "cuda:1"}));
  EXPECT_EQ(Devices({.device = "cuda", .tensor_parallel = 2}, kWorkerPerGpu, 5),
            (Names{"cuda:0", "cuda:2"}));
}

TEST(PlacementTest, ANumberedGpuIsTheFirst) {
  const WorkerSettings settings{.device = "cuda:1"};
  EXPECT_EQ(Devices(settings, kWorkerPerGpu, 4), Names{"cuda:1"});
  EXPECT_EQ(Devices(settings, 2, 4), (Names{"cuda:1", "cuda:2"}));
  EXPECT_EQ(PlaceWorkers(settings, 4, 4).status().message(),
            "4 workers need 4 GPUs, and there are 3 from cuda:1 on");
}

TEST(PlacementTest, OnTheCpuOneWorkerIsGivenItsShareOfMemory) {
  for (const auto& [device, gpus] : {std::pair{"cpu", 4}, {"auto", 0}}) {
    const auto placed = PlaceWorkers({.device = device}, kWorkerPerGpu, gpus).value();
    ASSERT_EQ(placed.size(), 1);
    EXPECT_EQ(placed[0].device, device);
    EXPECT_GT(placed[0].cache_bytes, 0);
  }
}

}  // namespace
}  // namespace canvass
