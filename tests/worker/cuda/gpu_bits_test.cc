// On the GPU path, a logit has the same bits however it comes to be computed.
#include "tests/support/identical_bits.h"
#include "tests/worker/cuda/rig.h"
#include "worker/models/warm_up.h"

namespace canvass::cuda {
namespace {

// These states are long enough for attention to read their keys in two parts.
TEST(GpuBitsTest, AreIdenticalWhateverTheStrategyNeighboursLoadAndCache) {
  for (const char* family : {"qwen3_5_moe_text", "gemma3_text"}) {
    const auto kernels = std::make_shared<GpuKernels>(AnyGpu(), at::kBFloat16);
    const auto model = LoadTiny(family, kernels, 3 << 19);
    ASSERT_TRUE(CaptureUsualPasses(*model, kernels->runner(), 64).ok());
    const Tally tally = AskAtRandom(*model, 1, 280);
    EXPECT_EQ(tally.different, 0) << family;
    EXPECT_GT(kernels->runner().Status()->graph_passes, 0);
    EXPECT_GT(std::min({tally.fresh, tally.partly_cached, tally.cached, tally.shared_passes}), 0);
  }
}

TEST(GpuBitsTest, PassTheTrialAtStartUpInEveryFamilyThatStaysOnTheGpu) {
  for (const std::string& family : CausalFamilies()) {
    if (family.starts_with("qwen4")) continue;
    const auto model = LoadTiny(family, std::make_shared<GpuKernels>(AnyGpu(), at::kBFloat16));
    EXPECT_TRUE(HasIdenticalBits(*model, 32).value()) << family;
  }
}

TEST(SelfCheckTest, TheTrialAtStartUpFindsAProductThatIsSplitAtOneSize) {
  for (const int rows : {0, 32, 192}) {
    const auto gpu = std::make_shared<EmulatedGpu>();
    gpu->splits_sums_of_rows = rows;
    const auto model = LoadTiny("qwen3_5_text", std::make_shared<GpuKernels>(gpu, at::kBFloat16));
    EXPECT_EQ(HasIdenticalBits(*model, 192).value(), rows == 0) << rows;
  }
}

}  // namespace
}  // namespace canvass::cuda
