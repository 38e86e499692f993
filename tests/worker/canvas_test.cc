// What an answer on a canvas depends on, for each kind of diffusion model.
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "tests/support/random_model.h"
#include "tests/support/random_trees.h"
#include "worker/engine/engine.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

using Asked = std::vector<RandomTrees::Question>;

class CanvasTest : public testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  // The logits of the first of the questions, on a joint canvas that has them all.
  std::vector<float> Jointly(const std::vector<Token>& state, const Asked& questions) {
    TokenTree chain{{{.tokens = state}}};
    for (const auto& [tokens, labels] : questions)
      chain.nodes.push_back({static_cast<int>(chain.nodes.size()) - 1, tokens, labels});
    const JobResult result =
        Engine(*loaded.model, 1024).Run(chain, "diffusion_canvas/joint").value();
    return {result.logits.begin(), result.logits.begin() + 3 * result.draws};
  }

  static float Distance(std::span<const float> a, std::span<const float> b) {
    float most = 0;
    for (size_t i = 0; i < a.size(); ++i) most = std::max(most, std::abs(a[i] - b[i]));
    return most;
  }

  const RandomModel files{GetParam().first};
  const LoadedModel loaded =
      LoadModel(files.config_path(), [this] { return std::vector{files.weights_path()}; },
                {.dtype = "f32", .threads = 1}, 400'000,
                {.attention = GetParam().second, .block = 8})
          .value();
};

TEST_P(CanvasTest, AnIsolatedAnswerStaysWhenOthersAreAddedRemovedOrReordered) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    RandomTrees random(seed, RandomModel::kVocabSize);
    const std::vector<Token> state = random.Tokens(90);
    const Asked questions = random.Questions(6, 14);
    std::vector<JobResult> alone;
    for (const RandomTrees::Question& question : questions) {
      const TokenTree tree{{{.tokens = state}, {0, question.tokens, question.labels}}};
      alone.push_back(Engine(*loaded.model, 1024).Run(tree, "diffusion_canvas").value());
    }
    Engine engine(*loaded.model, random.Between(5, 200));
    for (int round = 0; round < 4; ++round) {
      engine.Submit({.tree = random.Either(random.Tokens(20, state), random.Questions(2, 9)).tree,
                     .strategy = "diffusion_canvas",
                     .finish = [](const auto& result) { EXPECT_TRUE(result.ok()); }});
      const Asked asked(questions.begin(), questions.begin() + random.Between(1, 6));
      const RandomTrees::Request request = random.Either(state, asked);
      const JobResult result = engine.Run(request.tree, "diffusion_canvas").value();
      const size_t draws = result.draws;
      for (size_t i = 0; i < 3 * asked.size(); ++i) {
        EXPECT_LT(
            Distance(std::span(result.logits).subspan(request.logits[i / 3][i % 3] * draws, draws),
                     std::span(alone[i / 3].logits).subspan(i % 3 * draws, draws)),
            1e-4);
      }
    }
  }
}

TEST_P(CanvasTest, AJointAnswerMovesWithALaterQuestion) {
  const std::vector<Token> state(16, 9);
  const RandomTrees::Question first{{1, 2}, {3, 4, 5}};
  const std::vector<float> before = Jointly(state, {first, {{6, 7}, {3, 4}}});
  EXPECT_LT(Distance(before, Jointly(state, {first, {{6, 7}, {3, 4}}})), 1e-4);
  EXPECT_GT(Distance(before, Jointly(state, {first, {{8, 7}, {3, 4}}})), 1e-2);
}

INSTANTIATE_TEST_SUITE_P(Families, CanvasTest,
                         testing::Values(std::pair{"nemotron_labs_diffusion", "auto"},
                                         std::pair{"diffusion_gemma_text", "auto"},
                                         std::pair{"sdar_moe", "auto"},
                                         std::pair{"a2d-qwen2", "block_causal"},
                                         std::pair{"a2d-qwen3", "bidirectional"}),
                         [](const auto& test) {
                           return absl::StrReplaceAll(test.param.first, {{"-", "_"}});
                         });

}  // namespace
}  // namespace canvass
