// Canvases and generations, as the engine plans them.
#include <list>

#include "tests/support/fake_model.h"
#include "tests/support/random_trees.h"
#include "worker/engine/engine.h"

namespace canvass {
namespace {

using Reading = Diffusion::Attention;

Diffusion Denoiser(Reading attention) {
  return {.attention = attention,
          .block = 6,
          .mask = 10,
          .autoregressive = attention == Reading::kCausalPrefix};
}

Job Generating(std::vector<Token> prompt, Generation generation) {
  return {.tree = {{{.tokens = std::move(prompt)}}}, .generation = std::move(generation)};
}

// Keeps each job's result in place.
class Results {
 public:
  const absl::StatusOr<JobResult>& Submit(Engine& engine, Job job) {
    auto& result = results_.emplace_back();
    job.finish = [&result](absl::StatusOr<JobResult> outcome) { result = std::move(outcome); };
    engine.Submit(std::move(job));
    return result;
  }

 private:
  std::list<absl::StatusOr<JobResult>> results_;
};

void Drain(Engine& engine) {
  for (int passes = 0; !engine.idle(); engine.Step()) ASSERT_LT(++passes, 100'000);
}

JobResult Alone(const Diffusion& diffusion, const Job& job) {
  FakeModel model(4096);
  model.diffusion = diffusion;
  Results results;
  Engine engine(model, 4096);
  const auto& result = results.Submit(engine, job);
  Drain(engine);
  return result.value();
}

Job RandomJob(RandomTrees& random, const std::vector<Token>& like, const Diffusion& diffusion) {
  std::vector<Token> state = random.Tokens(12, like);
  const int kind = random.Between(0, diffusion.denoises() ? 3 : 1);
  if (kind == 0) return Generating(state, {.max_new_tokens = random.Between(1, 20)});
  if (kind == 1) {
    return {.tree = random.Either(state, random.Questions(4, 6)).tree,
            .strategy = diffusion.denoises() ? "diffusion_canvas" : "fork_kv"};
  }
  if (kind == 2) {
    const bool shift = diffusion.autoregressive && random.Between(0, 1) == 0;
    return Generating(
        state,
        {.blocks = {{.gen_length = 12, .block_length = 4, .steps = 9, .shift_logits = shift}}});
  }
  Job joint{.tree = {{{.tokens = state}}},
            .strategy = "diffusion_canvas/joint",
            .denoising = {.steps = 2}};
  for (int i = 0; i < 4; ++i)
    joint.tree.nodes.push_back({i, random.Tokens(i == 2 ? 7 : 2), {1, 2}});
  return joint;
}

void ExpectLoadToChangeNothing(unsigned seed, const Diffusion& diffusion, int snapshots) {
  RandomTrees random(seed, kVocabSize - 1);
  FakeModel model(random.Between(80, 200), snapshots, snapshots > 0 ? 16 : 0);
  model.diffusion = diffusion;
  Results results;
  Engine engine(model, random.Between(1, 40));
  const std::vector<Token> like = random.Tokens(35);
  std::vector<std::pair<JobResult, const absl::StatusOr<JobResult>*>> pairs;
  for (int i = 0; i < 8; ++i) {
    const Job job = RandomJob(random, like, diffusion);
    for (int copies = random.Between(1, 2); copies > 0; --copies) {
      pairs.emplace_back(Alone(diffusion, job), &results.Submit(engine, job));
      for (int steps = random.Between(0, 3); steps > 0; --steps) engine.Step();
    }
  }
  Drain(engine);
  for (const auto& [alone, crowded] : pairs) {
    ASSERT_TRUE(crowded->ok()) << crowded->status() << " with seed " << seed;
    ASSERT_EQ((*crowded)->logits, alone.logits) << "seed " << seed;
    ASSERT_EQ((*crowded)->tokens, alone.tokens) << "seed " << seed;
  }
}

TEST(RoundsTest, NeighboursEvictionsAndPassSizesChangeNoOutput) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    for (const int snapshots : {0, 2, 5}) ExpectLoadToChangeNothing(seed, {}, snapshots);
    for (const Reading attention :
         {Reading::kCausalPrefix, Reading::kBlockCausal, Reading::kBidirectional})
      ExpectLoadToChangeNothing(seed, Denoiser(attention), 0);
  }
}

void ExpectOnlyPoisonedJobsToFail(unsigned seed, int snapshots) {
  RandomTrees random(seed, kVocabSize - 1);
  FakeModel model(random.Between(80, 200), snapshots, snapshots > 0 ? 16 : 0);
  model.poison = kVocabSize - 1;
  if (seed % 2 == 0) model.most_tokens = random.Between(1, 30);
  Results results;
  Engine engine(model, random.Between(8, 200));
  const std::vector<Token> like = random.Tokens(35);
  std::vector<std::pair<Job, const absl::StatusOr<JobResult>*>> pairs;
  for (int i = 0; i < 10; ++i) {
    Job job{.tree = random.Either(random.Tokens(12, like), random.Questions(4, 6)).tree,
            .strategy = random.Strategy()};
    if (i % 4 == 1) job.tree.nodes[seed % job.tree.nodes.size()].tokens.push_back(model.poison);
    pairs.emplace_back(job, &results.Submit(engine, job));
    if (random.Between(0, 3) == 0) engine.Step();
  }
  Drain(engine);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto& [job, result] = pairs[i];
    ASSERT_EQ(result->ok(), i % 4 != 1) << result->status() << " with seed " << seed;
    if (!result->ok()) continue;
    ASSERT_EQ((*result)->logits, Alone({}, job).logits) << "seed " << seed;
  }
}

TEST(RoundsTest, NeitherAJobThatFailsNorALackOfMemoryHarmsAnother) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    for (const int snapshots : {0, 2, 12}) ExpectOnlyPoisonedJobsToFail(seed, snapshots);
  }
}

TEST(RoundsTest, ABackgroundGenerationThatFillsTheCacheGivesWayAndKeepsItsTokens) {
  for (const int snapshots : {0, 2, 5}) {
    FakeModel model(200, snapshots, snapshots > 0 ? 16 : 0);
    Results results;
    Engine engine(model, 128);
    Job job = Generating({1, 2, 3}, {.max_new_tokens = 196, .temperature = 3e5, .seed = 1});
    job.background = true;
    const auto& background = results.Submit(engine, job);
    int asked = 0;
    for (Token state = 0; !background.ok() && asked < 1000; state = ++asked % 10) {
      for (int pass = 0; pass < 20; ++pass) engine.Step();
      const Job live{.tree = {{{-1, std::vector<Token>(120, state), {0}}}},
                     .strategy = "single_pass"};
      const auto& answer = results.Submit(engine, live);
      engine.Step();
      ASSERT_EQ(answer.value().logits, Alone({}, live).logits);
    }
    EXPECT_GT(asked, 8);
    EXPECT_EQ(background.value().tokens, Alone({}, job).tokens);
    EXPECT_EQ(background->tokens.size(), 196);
  }
}

TEST(RoundsTest, DraftsChangeNoTokenHoweverTightTheCache) {
  int accepted = 0;
  for (unsigned seed = 0; seed < 90; ++seed) {
    RandomTrees random(seed, kVocabSize - 1);
    const std::string drafter = std::array{"ngram", "model", "self"}[seed % 3];
    const int snapshots = drafter == "self" ? 0 : std::array{0, 2, 5}[seed / 3 % 3];
    FakeModel model(random.Between(60, 150), snapshots, snapshots > 0 ? 16 : 0);
    if (drafter == "self") model.diffusion = Denoiser(Reading::kCausalPrefix);
    FakeModel small(random.Between(20, 100), snapshots, snapshots > 0 ? 16 : 0);
    Speculator speculator;
    speculator.draft_model.emplace(small);
    Results results;
    Engine engine(model, random.Between(1, 40));
    std::vector<std::pair<JobResult, const absl::StatusOr<JobResult>*>> pairs;
    for (uint64_t i = 0; i < 4; ++i) {
      Job job = Generating(random.Tokens(25), {.max_new_tokens = random.Between(1, 30),
                                               .temperature = i % 2 == 0 ? 0 : 3e5,
                                               .seed = i});
      const JobResult alone = Alone(model.diffusion, job);
      job.generation->drafter = drafter;
      job.generation->draft_tokens = random.Between(0, 6);
      job.generation->speculator = &speculator;
      pairs.emplace_back(alone, &results.Submit(engine, job));
    }
    Drain(engine);
    for (const auto& [alone, drafted] : pairs) {
      ASSERT_EQ(drafted->value().tokens, alone.tokens) << "seed " << seed;
      accepted += (*drafted)->drafts.accepted;
    }
  }
  EXPECT_GT(accepted, 500);
}

TEST(RoundsTest, AnAcceptedDraftIsNotComputedAgain) {
  FakeModel model(1000);
  FakeModel twin(1000);
  Speculator speculator;
  speculator.draft_model.emplace(twin);
  Results results;
  Engine engine(model, 1024);
  results.Submit(engine,
                 Generating(std::vector<Token>(20, 5),
                            {.max_new_tokens = 9, .draft_tokens = 3, .speculator = &speculator}));
  Drain(engine);
  EXPECT_EQ(model.pass_sizes, (std::vector{20, 4, 4}));
}

TEST(RoundsTest, ATokenCostsOneRowAndNoSnapshotOfAnotherState) {
  FakeModel model(1000, 4, 256);
  Results results;
  Engine engine(model, 1024);
  const TokenTree other{{{.tokens = std::vector<Token>(30, 3)}, {0, {1}, {2}}}};
  ASSERT_TRUE(engine.Run(other, "single_pass").ok());
  results.Submit(engine, Generating(std::vector<Token>(20, 5), {.max_new_tokens = 6}));
  Drain(engine);
  EXPECT_EQ(engine.Run(other, "single_pass")->cached_tokens, 30);
  EXPECT_EQ(model.pass_sizes, (std::vector{31, 20, 1, 1, 1, 1, 1, 1}));
}

TEST(RoundsTest, TheSameGenerationOneStepBehindReplaysNothing) {
  FakeModel model(1000, 8, 256);
  Results results;
  Engine engine(model, 1024);
  const Job job = Generating(std::vector<Token>(20, 5), {.max_new_tokens = 30});
  results.Submit(engine, job);
  engine.Step();
  results.Submit(engine, job);
  Drain(engine);
  EXPECT_EQ(std::ranges::max(std::span(model.pass_sizes).subspan(2)), 2);
}

TEST(RoundsTest, AFinishedBlockIsCommittedWithTheNextBlocksFirstStep) {
  FakeModel model(1000);
  model.diffusion = Denoiser(Reading::kCausalPrefix);
  model.diffusion.mask = kVocabSize - 1;
  Results results;
  Engine engine(model, 1024);
  const auto& result = results.Submit(
      engine, Generating(std::vector<Token>(20, 5),
                         {.blocks = {{.gen_length = 12, .block_length = 4, .steps = 6}}}));
  Drain(engine);
  EXPECT_EQ(result->evaluations, 6);
  EXPECT_EQ(model.pass_sizes, (std::vector{24, 4, 8, 4, 8, 4}));
}

TEST(RoundsTest, IsolatedCanvasesTakeOnePassAndReuseWholeBlocks) {
  FakeModel model(1000);
  model.diffusion = Denoiser(Reading::kBlockCausal);
  Engine engine(model, 1024);
  TokenTree tree{{{.tokens = std::vector<Token>(20, 3)}, {0, {1, 1}, {2}}, {0, {2, 2}, {2}}}};
  EXPECT_EQ(engine.Run(tree, "diffusion_canvas")->cached_tokens, 0);
  tree.nodes[0].tokens[17] = 4;
  EXPECT_EQ(engine.Run(tree, "diffusion_canvas")->cached_tokens, 12);
  EXPECT_EQ(model.pass_sizes, (std::vector{18 + 2 * 6, 6 + 2 * 6}));
}

TEST(RoundsTest, GenerationsThatFillEveryPassDoNotStarveQuestions) {
  for (const Reading attention : {Reading::kCausalPrefix, Reading::kBidirectional}) {
    FakeModel model(4000);
    model.diffusion = Denoiser(attention);
    Results results;
    Engine engine(model, 32);
    for (Token token = 0; token < 10; ++token)
      results.Submit(engine, Generating({token}, {.blocks = {{.gen_length = 120}}}));
    for (int i = 0; i < 20; ++i) engine.Step();
    const auto& answer = results.Submit(
        engine, {.tree = {{{.tokens = {1, 2, 3}}, {0, {4}, {5}}}}, .strategy = "diffusion_canvas"});
    engine.Step();
    EXPECT_TRUE(answer.ok());
  }
}

TEST(RoundsTest, AJointCanvasTakesOnlyAChain) {
  FakeModel model(100);
  model.diffusion = Denoiser(Reading::kCausalPrefix);
  const TokenTree fork{{{.tokens = {1}}, {0, {2}, {3}}, {0, {4}, {3}}}};
  EXPECT_TRUE(
      absl::IsInvalidArgument(Engine(model, 64).Run(fork, "diffusion_canvas/joint").status()));
}

}  // namespace
}  // namespace canvass
