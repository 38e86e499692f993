// Each CUDA kernel against its plain version, and the self-check against wrong ones.
#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <c10/core/InferenceMode.h>

#include <iostream>
#include <set>

#include "tests/worker/cuda/rig.h"
#include "worker/kernels/cuda/delta_walk.h"
#include "worker/kernels/cuda/self_check.h"
#include "worker/kernels/cuda/split_attention.h"

namespace canvass::cuda {
namespace {

std::set<std::string> SwitchedOff(GpuKernels& kernels) {
  std::set<std::string> names;
  const GpuStatus status = *kernels.runner().Status();
  for (const auto& [name, on] : status.enabled) {
    if (!on) names.insert(name);
  }
  return names;
}

// The self-check's inputs are the awkward sizes.
TEST(GpuKernelsTest, EachMatchesThePlainVersion) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  std::set<size_t> launched;
  auto* emulated = dynamic_cast<EmulatedGpu*>(gpu.get());
  if (emulated != nullptr) emulated->tamper = [&](Call& call) { launched.insert(call.index()); };
  for (const c10::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
    GpuKernels kernels(gpu, dtype);
    const std::map<std::string, double> discrepancies = SelfCheck(kernels);
    EXPECT_EQ(discrepancies.size(), kPathNames.size());
    for (const auto& [name, discrepancy] : discrepancies) {
      std::cout << gpu->name() << ", " << dtype << ", " << name << ": " << discrepancy << '\n';
    }
    EXPECT_EQ(SwitchedOff(kernels), std::set<std::string>());
    EXPECT_EQ(kernels.runner().Status()->graph_passes, 2);
  }
  EXPECT_TRUE(emulated == nullptr || launched.size() == std::variant_size_v<Call>);
}

TEST(GpuKernelsTest, RoundsToBf16AsLibtorchDoes) {
  GpuKernels kernels(AnyGpu(), at::kBFloat16);
  at::manual_seed(0);
  at::Tensor x = at::randn({40, 3, 33});
  x[0].view(at::kInt).bitwise_and_(~0x7FFF);  // Half of these are ties.
  x[1][0][0].fill_(INFINITY);
  const at::Tensor none = kernels.runner().Indices(std::vector<int32_t>(40, -1));
  const at::Tensor pool = x.to(kernels.device(), at::kBFloat16);
  EXPECT_TRUE(kernels.KeepValues(x.to(kernels.device()), {{}, {}, none, pool})
                  .cpu()
                  .equal(x.to(at::kBFloat16)));
}

// Any order, depth and mixture of modes, over two cached prefixes.
Pass RandomForest(RandomTrees& random) {
  static const std::vector<Token> kTokens(12);
  Pass pass{.prefixes = {{4, 9, 1, 0, 7, 3, 8}, {2, 5}}};
  for (int i = 0, count = random.Between(1, 9); i < count; ++i) {
    const int parent = random.Between(-1, i - 1);
    pass.segments.push_back(
        {.tokens = std::span(kTokens).first(random.Between(1, i == 0 ? 12 : 4)),
         .parent = parent,
         .prefix = parent == Segment::kNone ? random.Between(-1, 1) : Segment::kNone,
         .bidirectional = random.Between(0, 3) == 0});
  }
  return pass;
}

TEST(GpuKernelsTest, AttentionAndTheDeltaRuleMatchOnRandomTrees) {
  const c10::InferenceMode inference;
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  at::manual_seed(0);
  for (unsigned seed = 0; seed < 80; ++seed) {
    RandomTrees random(seed, 1);
    const Pass pass = RandomForest(random);
    const PackedPass packed(pass);
    const auto count = std::ssize(packed.tokens);
    std::vector<int32_t> rows = {0};
    for (int row = 1; row < count; ++row) {
      if (seed % 3 > 0 || random.Between(0, 1) == 0) rows.push_back(row);
    }
    const int window = random.Between(0, 2) == 0 ? random.Between(1, 12) : 0;
    const c10::ScalarType dtype = seed % 2 == 0 ? at::kFloat : at::kBFloat16;  // Ours, and flash.
    const at::Tensor numbers = at::randn({4, count + 10, 2, 8});

    const auto run = [&](Kernels&& kernels) {
      const at::Tensor floats = numbers.to(kernels.device());
      const at::Tensor x = floats.to(dtype);
      const at::Tensor gates = floats[0].flatten(1).slice(0, 0, count).sigmoid();
      return std::pair{
          kernels.PlanAttention(packed, rows, window)
              ->Attend({x[0].slice(0, 0, std::ssize(rows)), x[1].view({-1, 1, 8}),
                        x[2].view({-1, 1, 8}), x[3].view({-1, 1, 8}), x[0].view({-1, 1, 8}), 0.5F}),
          kernels.DeltaRule({packed,
                             {1, 2, 5, 3},
                             floats[1].flatten(1).slice(0, 0, count),
                             gates.slice(1, 0, 2).log(),
                             gates.slice(1, 2, 4).contiguous(),
                             floats[2],
                             kernels.PlanDeltaRule(packed)})};
    };
    const auto [attended, recalled] = run(GpuKernels(gpu, dtype));
    const auto expected = run(Kernels(at::kCPU, dtype));
    EXPECT_LT(Discrepancy(attended, expected.first), dtype == at::kFloat ? 1e-5 : 3e-2) << seed;
    EXPECT_LT(Discrepancy(recalled, expected.second), 1e-5) << seed;
  }
}

Pass StateWithQuestions(int cached, int fresh, int questions) {
  static const std::vector<Token> kTokens(300);
  Pass pass{.prefixes = {std::vector<Page>(cached)},
            .segments = {{.tokens = std::span(kTokens).first(fresh), .prefix = 0}}};
  pass.segments.resize(1 + questions, {.tokens = std::span(kTokens).first(20), .parent = 0});
  return pass;
}

SplitAttention SplitAllRows(const Pass& pass) {
  const PackedPass packed(pass);
  std::vector<int32_t> rows(packed.tokens.size());
  std::iota(rows.begin(), rows.end(), 0);
  return {packed, rows, 0};
}

TEST(SplitAttentionTest, AllQuestionsReadTheStateAsOneSequence) {
  const SplitAttention split = SplitAllRows(StateWithQuestions(1000, 256, 12));
  const auto& shared = split.parts[SplitAttention::kShared];
  ASSERT_EQ(shared.size(), 2);
  EXPECT_EQ(shared[1].first_query, 256);
  EXPECT_EQ(shared[1].num_keys, 1256);
  EXPECT_EQ(split.sources.size(), 1256 + 256 + 12 * 20);  // The cached keys are gathered once.
  EXPECT_TRUE(split.parts[SplitAttention::kBidirectional].empty());
}

TEST(SplitAttentionTest, AChainOfBlocksGathersEachKeyOnce) {
  Pass pass = StateWithQuestions(0, 4, 50);
  for (int i = 0; i < std::ssize(pass.segments); ++i) {
    pass.segments[i].parent = i - 1;
    pass.segments[i].bidirectional = true;
  }
  EXPECT_EQ(SplitAllRows(pass).sources.size(), 4 + 50 * 20);
}

TEST(DeltaWalkTest, ReusesStashes) {
  Pass pass = StateWithQuestions(0, 4, 3);
  pass.segments.push_back(pass.segments[0]);
  pass.segments.resize(8, {.tokens = pass.segments[0].tokens, .parent = 4});
  EXPECT_EQ(DeltaWalk(PackedPass(pass)).stashes, 1);
}

template <typename Arguments>
std::function<void(EmulatedGpu&)> Tampering(void (*change)(Arguments&)) {
  return [change](EmulatedGpu& gpu) {
    gpu.tamper = [change](Call& call) {
      if (auto* arguments = std::get_if<Arguments>(&call)) change(*arguments);
    };
  };
}

struct Fault {
  Path path;
  std::function<void(EmulatedGpu&)> plant;
};

std::vector<Fault> Faults() {
  return {
      {Path::kProduct, [](EmulatedGpu& gpu) { gpu.wrong_operator = "aten::mm.dtype"; }},
      {Path::kAddNorm, Tampering<AddNormCall>([](auto& call) { call.weight_rows = 1; })},
      {Path::kNormRope, Tampering<NormRopeCall>([](auto& call) { call.page_of_row = nullptr; })},
      {Path::kGate, Tampering<GateCall>([](auto& call) { --call.count; })},
      {Path::kGate, Tampering<GateCall>([](auto&) { TORCH_CHECK(false, "no kernel image"); })},
      {Path::kConvolve, Tampering<ConvolveCall>([](auto& call) { call.earlier = call.x; })},
      {Path::kLabelHead, Tampering<LabelHeadCall>([](auto& call) { --call.width; })},
      {Path::kDeltaRule, Tampering<DeltaCall>([](auto& call) { call.log_decay = call.beta; })},
      {Path::kAttention, Tampering<MergeCall>([](auto& call) { --call.num_parts; })},
      {Path::kFlashAttention,
       [](EmulatedGpu& gpu) { gpu.wrong_operator = "aten::_flash_attention_forward"; }},
      {Path::kGroupedProduct, Tampering<GroupedProductCall>([](auto& call) { --call.inputs; })},
      {Path::kLibraryGroupedProduct,
       [](EmulatedGpu& gpu) { gpu.wrong_operator = "aten::_grouped_mm"; }},
      {Path::kGraphs, [](EmulatedGpu& gpu) { gpu.replays_nothing = true; }}};
}

TEST(SelfCheckTest, SwitchesOffAndLogsEachWrongPath) {
  for (const auto& [path, plant] : Faults()) {
    const std::string name(kPathNames[static_cast<size_t>(path)]);
    const auto gpu = std::make_shared<EmulatedGpu>();
    plant(*gpu);
    GpuKernels kernels(gpu, at::kBFloat16);
    kernels.paths().SetAll(false);
    kernels.paths().Set(path, true);
    if (path >= Path::kFlashAttention) kernels.paths().Set(Path::kAttention, true);
    testing::internal::CaptureStderr();
    SelfCheck(kernels);
    const std::string log = testing::internal::GetCapturedStderr();
    EXPECT_TRUE(SwitchedOff(kernels).contains(name)) << name;
    EXPECT_TRUE(absl::StrContains(log, name + " is switched off")) << log;
  }
}

TEST(SelfCheckTest, AModelIsRightAgainOnceTheWrongKernelIsOff) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  Tampering<AddNormCall>([](auto& call) { call.epsilon += 0.01F; })(*gpu);
  const auto kernels = std::make_shared<GpuKernels>(gpu, at::kFloat);
  const auto reference = LoadPlain("qwen3");
  EXPECT_GT(FurthestOnScenario(*LoadTiny("qwen3", kernels), *reference), 1e-2);
  SelfCheck(*kernels);
  EXPECT_EQ(SwitchedOff(*kernels), std::set<std::string>{"add_norm"});
  EXPECT_LT(FurthestOnScenario(*LoadTiny("qwen3", kernels), *reference), 1e-4);
}

}  // namespace
}  // namespace canvass::cuda
