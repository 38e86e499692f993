// Each CUDA kernel against its plain version, and the self-check against wrong ones.
#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <c10/core/InferenceMode.h>

#include <iostream>
#include <set>

#include "tests/worker/cuda/rig.h"
#include "worker/kernels/cuda/delta_walks.h"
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

ModelShapes SmallModel() { return {{{2, 1, 16}}, {{1, 2, 8, 8}}, {{48, 104}}, {{48, 16, 5, 2}}}; }

// The self-check's inputs are the awkward sizes.
TEST(GpuKernelsTest, EachMatchesThePlainVersion) {
  const std::shared_ptr<Gpu> gpu = AnyGpu();
  std::set<size_t> launched;
  auto* emulated = dynamic_cast<EmulatedGpu*>(gpu.get());
  if (emulated != nullptr) emulated->tamper = [&](Call& call) { launched.insert(call.index()); };
  for (const c10::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
    GpuKernels kernels(gpu, dtype);
    const std::map<std::string, double> discrepancies = SelfCheck(kernels, SmallModel());
    EXPECT_EQ(discrepancies.size(), kPathNames.size());
    for (const auto& [name, discrepancy] : discrepancies) {
      std::cout << gpu->name() << ", " << dtype << ", " << name << ": " << discrepancy << '\n';
      EXPECT_LT(discrepancy, dtype == at::kFloat ? 1e-4 : 4e-2) << name;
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
  EXPECT_TRUE(
      kernels.PrepareHeads({{Heads{.x = x.to(kernels.device()), .write = {none, pool}}}}, 0)[0]
          .cpu()
          .equal(x.to(at::kBFloat16)));
}

// Any order, depth and mixture of modes, over two cached prefixes.
Pass RandomForest(RandomTrees& random) {
  static const std::vector<Token> kTokens(40);
  Pass pass{.prefixes = {std::vector<Page>(random.Between(235, 260)), {2, 5}}};
  for (Page& page : pass.prefixes[0]) page = random.Between(0, 9);
  for (int i = 0, count = random.Between(1, 9); i < count; ++i) {
    const int parent = random.Between(-1, i - 1);
    pass.segments.push_back(
        {.tokens = std::span(kTokens).first(random.Between(1, i == 0 ? 40 : 4)),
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
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomTrees random(seed, 1);
    const Pass pass = RandomForest(random);
    const PackedPass packed(pass);
    const auto count = std::ssize(packed.tokens);
    std::vector<int32_t> rows = {0};
    for (int row = 1; row < count; ++row) {
      if (seed % 3 > 0 || random.Between(0, 1) == 0) rows.push_back(row);
    }
    const int window =
        random.Between(0, 2) == 0 ? random.Between(1, 12) + 250 * random.Between(0, 1) : 0;
    const c10::ScalarType dtype = seed % 2 == 0 ? at::kFloat : at::kBFloat16;  // Ours, and flash.
    const at::Tensor numbers = at::randn({4, count + 10, 2, 8});

    const auto run = [&](Kernels&& kernels) {
      const at::Tensor floats = numbers.to(kernels.device());
      const at::Tensor x = floats.to(dtype);
      const at::Tensor inputs = floats.flatten(2).slice(1, 0, count).clone();
      const at::Tensor constants = floats[0].flatten();
      const DeltaLayer layer{{1, 2, 5, 3},
                             constants.narrow(0, 0, 32).view({2, 16}),
                             floats[2].view({-1, 1, 16}),
                             constants.narrow(0, 0, 2).abs().neg(),
                             constants.narrow(0, 2, 2),
                             floats[2]};
      return std::pair{
          kernels.PlanAttention(packed, rows, window, 8)
              ->Attend({x[0].slice(0, 0, std::ssize(rows)), x[1].view({-1, 1, 8}),
                        x[2].view({-1, 1, 8}), x[3].view({-1, 1, 8}), x[0].view({-1, 1, 8}), 0.5F}),
          kernels.GatedDeltaNet(layer, {packed, Lookback(packed, 2, 1, kernels.runner()),
                                        kernels.PlanDeltaRule(packed), inputs[1],
                                        inputs[2].narrow(1, 0, 2), inputs[3].narrow(1, 0, 2)})};
    };
    const auto [attended, recalled] = run(GpuKernels(gpu, dtype));
    const auto expected = run(Kernels(at::kCPU, dtype));
    EXPECT_LT(Discrepancy(attended, expected.first), dtype == at::kFloat ? 1e-5 : 3e-2) << seed;
    EXPECT_LT(Discrepancy(recalled, expected.second), 1e-4) << seed;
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
  return {packed, rows, 0, 128};
}

TEST(SplitAttentionTest, AllQuestionsReadTheStateTogether) {
  // The questions cross a tile's boundary, so half of each shares 1,024 keys and half 1,152.
  const SplitAttention split = SplitAllRows(StateWithQuestions(1014, 256, 100));
  EXPECT_LE(split.parts[SplitAttention::kShared].size(), (256 + 100 * 20) / 128 + 4);
  EXPECT_EQ(std::ranges::count(split.sources, ~0), 1014 + (1014 - 768) + (1014 - 896));
  EXPECT_LT(split.sources.size(), 1152 + 1000 + 100 * 400);
  EXPECT_TRUE(split.parts[SplitAttention::kBidirectional].empty());
}

TEST(SplitAttentionTest, AChainOfBlocksGathersEachKeyOnlyAFewTimes) {
  Pass pass = StateWithQuestions(0, 4, 50);
  for (int i = 0; i < std::ssize(pass.segments); ++i) {
    pass.segments[i].parent = i - 1;
    pass.segments[i].bidirectional = true;
  }
  EXPECT_LT(SplitAllRows(pass).sources.size(), 3 * (4 + 50 * 20));
}

TEST(DeltaWalksTest, EachIsOnePathAndEachRowIsWrittenOnce) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    RandomTrees random(seed, 1);
    const Pass pass = RandomForest(random);
    const PackedPass packed(pass);
    const DeltaWalks walks(packed);
    std::vector<int> writes(packed.runs.size());
    for (const std::vector<DeltaWalk>& level : walks.levels) {
      for (const DeltaWalk& walk : level) {
        for (int i = walk.first_step; i < walk.first_step + walk.num_steps; ++i) {
          const int run = packed.run_of_row[walks.steps[i].first_row];
          writes[run] += walks.steps[i].writes;
          if (i == walk.first_step) continue;
          ASSERT_EQ(packed.runs[run].previous, packed.run_of_row[walks.steps[i - 1].first_row]);
        }
      }
    }
    ASSERT_EQ(writes, std::vector<int>(packed.runs.size(), 1)) << seed;
  }
}

TEST(DeltaWalksTest, RequestsAndTheirQuestionsGoSideBySide) {
  Pass pass = StateWithQuestions(0, 256, 6);
  pass.segments.push_back(pass.segments[0]);
  pass.segments.resize(14, {.tokens = pass.segments[1].tokens, .parent = 7});
  const DeltaWalks walks((PackedPass(pass)));
  ASSERT_EQ(walks.levels.size(), 2);
  EXPECT_EQ(walks.levels[0].size(), 2);
  EXPECT_EQ(walks.levels[1].size(), 12);
  EXPECT_EQ(walks.steps.size(), 14);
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
      {Path::kProduct, [](EmulatedGpu& gpu) { gpu.drops_an_input = true; }},
      {Path::kAddNorm, Tampering<AddNormCall>([](auto& call) { call.weight_rows = 1; })},
      {Path::kNormRope,
       Tampering<NormRopeCall>([](auto& call) { call.parts[1].page_of_row = nullptr; })},
      {Path::kGate, Tampering<GateCall>([](auto& call) { --call.width; })},
      {Path::kGate, Tampering<GateCall>([](auto&) { TORCH_CHECK(false, "no kernel image"); })},
      {Path::kConvolve, Tampering<ConvolveCall>([](auto& call) { --call.num_saves; })},
      {Path::kLabelHead, Tampering<LabelHeadCall>([](auto& call) { --call.width; })},
      {Path::kDeltaRule, Tampering<DeltaCall>([](auto& call) { --call.num_walks; })},
      {Path::kAttention, Tampering<MergeCall>([](auto& call) { --call.num_parts; })},
      {Path::kFlashAttention,
       [](EmulatedGpu& gpu) { gpu.wrong_operator = "aten::_flash_attention_forward"; }},
      {Path::kGroupedProduct, Tampering<GroupedProductCall>([](auto& call) { --call.inputs; })},
      {Path::kGroupedProduct, Tampering<RouteCall>([](auto& call) { call.renormalize = true; })},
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
    kernels.paths().SetAll(path == Path::kGraphs);
    kernels.paths().Set(path, true);
    if (path == Path::kFlashAttention) kernels.paths().Set(Path::kAttention, true);
    if (path == Path::kLibraryGroupedProduct) kernels.paths().Set(Path::kGroupedProduct, true);
    testing::internal::CaptureStderr();
    SelfCheck(kernels, {});
    const std::string log = testing::internal::GetCapturedStderr();
    EXPECT_TRUE(SwitchedOff(kernels).contains(name)) << name;
    EXPECT_TRUE(absl::StrContains(log, name + " is switched off")) << log;
  }
}

TEST(SelfCheckTest, FindsAFaultThatOnlyTheModelsShapesShow) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  Tampering<DeltaCall>([](auto& call) { call.num_walks -= call.key_dim == 8 ? 1 : 0; })(*gpu);
  for (const ModelShapes& model : {ModelShapes(), SmallModel()}) {
    GpuKernels kernels(gpu, at::kFloat);
    kernels.paths().SetAll(false);
    kernels.paths().Set(Path::kDeltaRule, true);
    SelfCheck(kernels, model);
    EXPECT_EQ(kernels.paths().on(Path::kDeltaRule), model.delta.empty());
  }
}

TEST(PathsTest, OneThatTheCardOrTheModelCannotTakeIsNotReported) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  gpu->grouped_products = false;
  const auto kernels = std::make_shared<GpuKernels>(gpu, at::kBFloat16);
  LoadTiny(RandomModel("gemma4_text", R"(, "global_head_dim": 264, "num_attention_heads": 2)"),
           kernels);
  EXPECT_EQ(SwitchedOff(*kernels),
            (std::set<std::string>{"flash_attention", "library_grouped_product"}));
}

TEST(SelfCheckTest, AModelIsRightAgainOnceTheWrongKernelIsOff) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  Tampering<AddNormCall>([](auto& call) { call.epsilon += 0.01F; })(*gpu);
  const auto kernels = std::make_shared<GpuKernels>(gpu, at::kFloat);
  const auto reference = LoadPlain("qwen3");
  EXPECT_GT(FurthestOnScenario(*LoadTiny("qwen3", kernels), *reference), 1e-2);
  SelfCheck(*kernels, {});
  EXPECT_EQ(SwitchedOff(*kernels), (std::set<std::string>{"add_norm", "graphs"}));
  EXPECT_LT(FurthestOnScenario(*LoadTiny("qwen3", kernels), *reference), 1e-4);
}

}  // namespace
}  // namespace canvass::cuda
