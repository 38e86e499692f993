// On the tuned kernels, a logit has the same bits however it comes to be computed.
#include "tests/support/identical_bits.h"

#include "tests/support/cpu_variants.h"

namespace canvass {
namespace {

Tally AskFamily(const std::string& family, const std::shared_ptr<Kernels>& kernels, int requests,
                bool two_way = false) {
  const auto model = RandomModel(family).Load(
      kernels, /*cache_bytes=*/kernels->dtype() == at::kFloat ? 800'000 : 500'000);
  return AskAtRandom(*model, requests, 0, two_way);
}

std::shared_ptr<Kernels> Tuned(const std::string& dtype,
                               cpu::Instructions has = cpu::Instructions::Detect()) {
  return std::make_shared<cpu::TunedKernels>(dtype == "f32" ? at::kFloat : at::kBFloat16,
                                             dtype == "int8", has);
}

class IdenticalBitsTest : public testing::TestWithParam<std::tuple<std::string, const char*>> {};

TEST_P(IdenticalBitsTest, WhateverTheStrategyNeighboursLoadAndCache) {
  const auto& [family, dtype] = GetParam();
  const bool thorough = family == "qwen3" || family == "qwen3_5_text";
  const Tally tally = AskFamily(family, Tuned(dtype), thorough ? 1000 : 70);
  EXPECT_EQ(tally.different, 0);
  EXPECT_GT(std::min({tally.fresh, tally.partly_cached, tally.cached, tally.shared_passes}),
            thorough ? 30 : 0);
}

INSTANTIATE_TEST_SUITE_P(Families, IdenticalBitsTest,
                         testing::Combine(testing::ValuesIn(CausalFamilies()),
                                          testing::Values("f32", "bf16", "int8")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

class IdenticalBitsOnOtherCpusTest : public CpuVariantTest {};

TEST_P(IdenticalBitsOnOtherCpusTest, Hold) {
  for (const char* dtype : {"f32", "bf16", "int8"}) {
    if ((dtype == std::string("f32")) != (dtype_ == at::kFloat)) continue;
    for (const char* family : {"gemma3_text", "qwen3_5_text"})
      EXPECT_EQ(AskFamily(family, Tuned(dtype, GetParam().has), 30).different, 0) << family;
  }
}

INSTANTIATE_TEST_SUITE_P(Cpus, IdenticalBitsOnOtherCpusTest, testing::ValuesIn(CpuVariants()),
                         testing::PrintToStringParamName());

// The cache is small, so states lose their pages or only their snapshots.
TEST(IdenticalBitsInBlocksTest, HoldWhenAHybridReadsEachBlockBothWays) {
  for (const char* dtype : {"f32", "bf16", "int8"}) {
    const Tally tally = AskFamily("qwen3_5_text", Tuned(dtype), 300, /*two_way=*/true);
    EXPECT_EQ(tally.different, 0) << dtype;
    EXPECT_GT(std::min({tally.fresh, tally.cached, tally.shared_passes}), 10);
  }
}

TEST(IdenticalBitsControlTest, ThePlainKernelsLackThem) {
  EXPECT_GT(AskFamily("qwen3", std::make_shared<Kernels>(at::kCPU, at::kFloat), 30).different, 0);
}

}  // namespace
}  // namespace canvass
