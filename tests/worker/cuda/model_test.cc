// Whole models on the GPU path, against the plain kernels on the CPU.
#include <ATen/ops/ones.h>

#include <iostream>

#include "tests/worker/cuda/emulated_memory.h"
#include "tests/worker/cuda/rig.h"
#include "worker/engine/engine.h"
#include "worker/models/cache_budget.h"
#include "worker/models/warm_up.h"

namespace canvass::cuda {
namespace {

TEST(GpuModelTest, EveryFamilyMatchesTheCpuInF32) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  for (const std::string& family : FamilyTypes()) {
    const auto model = LoadTiny(family, std::make_shared<GpuKernels>(gpu, at::kFloat));
    const float furthest = FurthestOnScenario(*model, *LoadPlain(family));
    std::cout << gpu->name() << ", " << family << ": " << furthest << '\n';
    EXPECT_LT(furthest, 1e-4) << family;
  }
}

// One of each kind of layer.
constexpr std::array kUnlikeFamilies = {"qwen3_5_moe_text", "gemma4_text", "ministral3",
                                        "diffusion_gemma_text"};

// The median, since rounding may send a token to another expert. The values spread by about 1.
TEST(GpuModelTest, NearlyMatchesTheCpuInBf16) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  for (const char* family : kUnlikeFamilies) {
    const auto reference = LoadPlain(family);
    const auto median_error = [&](Model& model) {
      PassOutput actual, expected;
      Scenario scenario(0, model.limits());
      for (const Pass& pass : scenario.All()) {
        std::ranges::move(model.Run(pass).value(), std::back_inserter(actual));
        std::ranges::move(reference->Run(pass).value(), std::back_inserter(expected));
      }
      const std::vector<float> differences = Differences(actual, expected);
      return differences[differences.size() / 2];
    };
    const float error =
        median_error(*LoadTiny(family, std::make_shared<GpuKernels>(gpu, at::kBFloat16)));
    std::cout << gpu->name() << ", " << family << " in bf16: " << error
              << "; plain on the CPU: " << median_error(*LoadPlain(family, at::kBFloat16)) << '\n';
    EXPECT_LT(error, 0.05) << family;
  }
}

TEST(GpuModelTest, MatchesWithEveryPathOff) {
  const auto kernels = std::make_shared<GpuKernels>(AnyGpu(), at::kFloat);
  kernels->paths().SetAll(false);
  for (const char* family : kUnlikeFamilies) {
    EXPECT_LT(FurthestOnScenario(*LoadTiny(family, kernels), *LoadPlain(family)), 1e-4) << family;
  }
}

// Each round has other tokens, lengths, pages, slots and labels than the passes that were captured.
TEST(GpuModelTest, GraphsReplayOtherPassesOfTheirForm) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  for (const char* family : kUnlikeFamilies) {
    const auto kernels = std::make_shared<GpuKernels>(gpu, at::kFloat);
    const auto model = LoadTiny(family, kernels);
    const auto reference = LoadPlain(family);
    ASSERT_TRUE(CaptureUsualPasses(*model, kernels->runner(), 32).ok());
    const int64_t before = kernels->runner().Status()->graph_passes;
    for (unsigned round = 0; round < 3; ++round) {
      Scenario scenario(round, model->limits());
      for (const Pass& pass : {scenario.Fresh(), scenario.Cached()}) {
        EXPECT_LT(Furthest(model->Run(pass).value(), reference->Run(pass).value()), 1e-4) << family;
      }
    }
    EXPECT_EQ(kernels->runner().Status()->graph_passes - before, 6) << family;
  }
}

// Gives each pass to both models, and answers as the first.
class Shadowed final : public Model {
 public:
  Shadowed(Model& model, Model& reference) : model_(model), reference_(reference) {}
  Limits limits() const override { return model_.limits(); }
  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    CANVASS_ASSIGN_OR_RETURN(PassOutput output, model_.Run(pass));
    EXPECT_LT(Furthest(output, reference_.Run(pass).value()), 1e-4);
    return output;
  }

 private:
  Model& model_;
  Model& reference_;
};

TEST(GpuModelTest, EveryStrategyRuns) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  for (const char* family : {"qwen3_5_text", "nemotron_labs_diffusion", "sdar"}) {
    const auto model = LoadTiny(family, std::make_shared<GpuKernels>(gpu, at::kFloat));
    const auto reference = LoadPlain(family);
    Shadowed both(*model, *reference);
    Engine engine(both, 16);
    RandomTrees random(1, RandomModel::kVocabSize);
    const std::vector<Token> state(19, 5);
    for (const Planner& planner : Planners(model->limits().diffusion)) {
      TokenTree tree = random.Shuffle(state, random.Questions(2, 3)).tree;
      if (planner.consistency == Consistency::kJoint) tree.nodes[2].parent = 1;
      EXPECT_EQ(engine.Run(tree, std::string(planner.name)).status(), absl::OkStatus()) << family;
    }
  }
}

// With the GPU's memory sealed, a pointer that the host follows would end the test.
TEST(TransferTest, APassMakesOneUploadAndOneDownload) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  for (const std::string& family : FamilyTypes()) {
    const auto model = LoadTiny(family, std::make_shared<GpuKernels>(gpu, at::kBFloat16));
    Scenario scenario(0, model->limits());
    const Pass pass = scenario.Unusual();
    EmulatedGpu::TakeCounts();
    EmulatedMemory::Get().Seal(true);
    EXPECT_EQ(model->Run(pass).status(), absl::OkStatus()) << family;
    EmulatedMemory::Get().Seal(false);
    const EmulatedGpu::Counts counts = EmulatedGpu::TakeCounts();
    EXPECT_EQ(counts.host_reads, 1) << family;
    // In Qwen4 the n-gram table stays on the host, and sparse attention uploads as it goes.
    EXPECT_TRUE(counts.uploads == 1 || family.starts_with("qwen4")) << family;
  }
}

TEST(TransferTest, TheEmulationCatchesWhatItShould) {
  const EmulatedGpu gpu;
  const at::Tensor x = at::ones({4}, gpu.device());
  EXPECT_THROW(x.add(at::ones({4})), c10::Error);
  EXPECT_THROW(x.index_select(0, at::ones({1}, at::kLong)), c10::Error);
  EmulatedGpu::TakeCounts();
  EXPECT_EQ(x.sum().item<float>(), 4);
  EXPECT_EQ(x.to(at::kLong).bincount().size(0), 2);
  EXPECT_EQ(EmulatedGpu::TakeCounts().host_reads, 2);
  const volatile float* pointer = x.data_ptr<float>();
  EmulatedMemory::Get().Seal(true);
  EXPECT_DEATH(std::cout << *pointer, "");
  EmulatedMemory::Get().Seal(false);
}

TEST(MemoryTest, TheCacheTakesWhatTheLargestPassLeaves) {
  constexpr int64_t kCapacity = 400 << 20;
  const auto gpu = std::make_shared<EmulatedGpu>(kCapacity);
  const auto model = LoadTiny("qwen3", std::make_shared<GpuKernels>(gpu, at::kFloat), 0);
  EXPECT_GT(model->limits().cache_bytes, kCapacity / 2);
  // There is still room to gather one of the three layers' keys.
  EXPECT_GT(gpu->Memory().free, model->limits().cache_bytes / 3);
  EXPECT_LT(FurthestOnScenario(*model, *LoadPlain("qwen3")), 1e-4);
}

TEST(MemoryTest, TheBudgetCountsGraphsAndLeavesUnifiedMemoryToTheHost) {
  constexpr int64_t kGiB = 1 << 30;
  GpuMemory memory{
      .total = 128 * kGiB, .free = 100 * kGiB, .allocated = 8 * kGiB, .peak = 9 * kGiB};
  EXPECT_EQ(CacheBudget(memory, 0, 0), 93 * kGiB);
  EXPECT_EQ(CacheBudget(memory, 256, 3), 69 * kGiB);
  memory.unified = true;
  EXPECT_EQ(CacheBudget(memory, 0, 0), 32 * kGiB);
  memory.free = 20 * kGiB;
  EXPECT_EQ(CacheBudget(memory, 0, 0), 13 * kGiB);
}

TEST(MemoryTest, APassThatDoesNotFitIsSplitOrElseFailsAlone) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  const auto kernels = std::make_shared<GpuKernels>(gpu, at::kFloat);
  kernels->paths().Set(Path::kGraphs, false);  // Their padding would hide the differences in size.
  const auto model = LoadTiny("qwen3_5_text", kernels);
  const auto reference = LoadPlain("qwen3_5_text");
  TokenTree tree{{{.tokens = std::vector<Token>(20, 1)}}};
  for (Token i = 0; i < 30; ++i) tree.nodes.push_back({0, {2, i, 3, i, 4, i, 5}, {1, 2}});
  const auto answer = [&](Model& with) { return Engine(with, 1024).Run(tree, "single_pass"); };
  const std::vector<float> expected = answer(*reference)->logits;

  EmulatedMemory& memory = EmulatedMemory::Get();
  memory.peak = 0;
  ASSERT_TRUE(answer(*model).ok());
  const int64_t needed = memory.peak - memory.allocated;

  memory.capacity = memory.allocated + needed / 10000;
  EXPECT_TRUE(absl::IsResourceExhausted(answer(*model).status()));

  memory.capacity = memory.allocated + needed * 3 / 4;
  EXPECT_LT(Furthest({answer(*model).value().logits}, {expected}), 1e-4);
}

}  // namespace
}  // namespace canvass::cuda
