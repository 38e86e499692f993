// What the benchmark's requests launch, counted on the emulated GPU.
#include <iostream>

#include "tests/worker/cuda/rig.h"
#include "worker/engine/engine.h"
#include "worker/models/warm_up.h"

namespace canvass::cuda {
namespace {

// The layers of Qwen3.5-4B and the sizes of its heads. Their number scales every count alike.
constexpr int kLayers = 12;
constexpr char kLayout[] = R"(, "num_hidden_layers": 12, "full_attention_interval": 4,
    "head_dim": 256, "num_attention_heads": 2, "num_key_value_heads": 1,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128, "max_position_embeddings": 65536)";
constexpr int kPassTokens = 4096;

TokenTree Request(Token first, int state_tokens, int questions) {
  TokenTree tree{{{.tokens = std::vector<Token>(state_tokens, first)}}};
  for (Token i = 0; i < questions; ++i)
    tree.nodes.push_back({0, std::vector<Token>(24, i), {1, 2, 3, 4}});
  return tree;
}

// Each layer begins with a norm, and has one more before its MLP.
std::vector<int64_t> LaunchesByLayer(const std::vector<size_t>& launches) {
  std::vector<int64_t> layers;
  int norms = 0;
  for (const size_t launch : launches) {
    if (launch == Call(AddNormCall{}).index() && norms++ % 2 == 0) layers.push_back(0);
    if (!layers.empty()) ++layers.back();
  }
  return layers;
}

TEST(LaunchesTest, AHybridTakesOnePassOfFewLaunchesAndCapturesNothingAfterItsStart) {
  const auto gpu = std::make_shared<EmulatedGpu>();
  gpu->computes = false;
  const auto kernels = std::make_shared<GpuKernels>(gpu, at::kBFloat16);
  const auto model = LoadTiny(RandomModel("qwen3_5_text", kLayout), kernels, 128 << 20);
  ASSERT_TRUE(CaptureUsualPasses(*model, kernels->runner(), kPassTokens).ok());
  const int captures = EmulatedGpu::TakeCounts().captures;
  EXPECT_LE(captures, MaxGraphs(kernels->runner(), kPassTokens));
  std::cout << captures << " graphs\n";

  Engine engine(*model, kPassTokens);
  for (const auto& [state, questions] : {std::pair{256, 6}, {2200, 5}}) {
    for (const bool cached : {false, true}) {
      SCOPED_TRACE(absl::StrCat(state, cached ? " cached" : " new", " tokens"));
      const GpuStatus before = *kernels->runner().Status();
      EXPECT_EQ(engine.Run(Request(questions, state, questions), "single_pass")->cached_tokens,
                cached ? state : 0);
      const GpuStatus after = *kernels->runner().Status();
      const bool small = cached || state < 512;
      EXPECT_EQ(after.graph_passes - before.graph_passes, small ? 1 : 0);
      EXPECT_EQ(after.eager_passes - before.eager_passes, small ? 0 : 1);

      const EmulatedGpu::Counts counts = EmulatedGpu::TakeCounts();
      EXPECT_EQ(counts.captures, 0);
      EXPECT_GT(2 * counts.flash.with_work, counts.flash.launched);
      // The first layer of a kind also makes what the others share, and the last selects its rows.
      const std::vector<int64_t> layers = LaunchesByLayer(counts.launches);
      for (int i = 4; i < kLayers - 1; ++i) EXPECT_LE(layers.at(i), i % 4 == 3 ? 12 : 16) << i;
      std::cout << state << (cached ? " cached" : " new") << " tokens: " << layers[7]
                << " launches in a dense layer and " << layers[6] << " in a recurrent one; "
                << counts.flash.with_work << " of " << counts.flash.launched
                << " blocks of flash attention have work\n";
    }
  }
}

}  // namespace
}  // namespace canvass::cuda
