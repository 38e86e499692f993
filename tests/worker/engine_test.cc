#include "worker/engine/engine.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "tests/support/fake_model.h"
#include "tests/support/random_trees.h"

namespace canvass {
namespace {

TokenTree Flat(int state_tokens, int questions, int question_tokens) {
  TokenTree tree{{{-1, std::vector<Token>(state_tokens, 10), {}}}};
  for (int i = 0; i < questions; ++i) {
    tree.nodes.push_back({0, std::vector<Token>(question_tokens, i), {0}});
  }
  return tree;
}

Job Recording(TokenTree tree, absl::StatusOr<JobResult>& result) {
  return {.tree = std::move(tree),
          .strategy = "single_pass",
          .finish = [&result](absl::StatusOr<JobResult> outcome) { result = std::move(outcome); }};
}

TEST(EngineTest, SinglePassTakesOnePassAndSkipsACachedState) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  EXPECT_EQ(engine.Run(Flat(100, 10, 30), "single_pass")->cached_tokens, 0);
  EXPECT_EQ(engine.Run(Flat(100, 10, 30), "single_pass")->cached_tokens, 100);
  EXPECT_EQ(model.pass_sizes, (std::vector{400, 300}));
}

TEST(EngineTest, ForkKvReadsTheStateAndThenWaves) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(100, 10, 30), "fork_kv").ok());
  EXPECT_EQ(model.pass_sizes, (std::vector{100, 256, 44}));
}

TEST(EngineTest, ALongStateIsReadInChunks) {
  FakeModel model(1000);
  Engine engine(model, 64);
  ASSERT_TRUE(engine.Run(Flat(150, 2, 10), "single_pass").ok());
  EXPECT_EQ(model.pass_sizes, (std::vector{64, 64, 42}));
}

TEST(EngineTest, RequestsThatWaitTogetherShareAPassAndTheirState) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  absl::StatusOr<JobResult> first;
  absl::StatusOr<JobResult> second;
  engine.Submit(Recording(Flat(100, 1, 10), first));
  engine.Submit(Recording(Flat(100, 1, 10), second));

  engine.Step();

  EXPECT_EQ(model.pass_sizes, (std::vector{120}));
  ASSERT_TRUE(first.ok() && second.ok());
  EXPECT_EQ(first->logits, second->logits);
}

TEST(EngineTest, ForkKvSpendsNoPassOnACachedState) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(100, 1, 10), "fork_kv").ok());
  absl::StatusOr<JobResult> result;
  Job job = Recording(Flat(100, 1, 10), result);
  job.strategy = "fork_kv";
  engine.Submit(std::move(job));
  EXPECT_EQ(engine.Step().tokens, 10);
  EXPECT_TRUE(result.ok());
}

TEST(EngineTest, ScopesShareNoPrefixEvenWithinAPass) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  std::array<absl::StatusOr<JobResult>, 3> results;
  for (size_t i = 0; i < results.size(); ++i) {
    Job job = Recording(Flat(100, 1, 10), results[i]);
    job.scope.name = i == 1 ? "b" : "a";
    engine.Submit(std::move(job));
  }
  engine.Step();
  EXPECT_EQ(results[1]->cached_tokens, 0);
  EXPECT_EQ(results[2]->cached_tokens, 100);
}

TEST(EngineTest, AShortRequestOvertakesALongStateWhichStillAdvances) {
  FakeModel model(10000);
  Engine engine(model, 64);
  absl::StatusOr<JobResult> slow;
  engine.Submit(Recording(Flat(1000, 1, 10), slow));
  engine.Step();
  int passes = 0;
  for (; !slow.ok() && passes < 1000; ++passes) {
    absl::StatusOr<JobResult> quick;
    engine.Submit(Recording({{{-1, {1}, {}}, {0, std::vector<Token>(20, 2), {0}}}}, quick));
    EXPECT_LE(engine.Step().tokens, 21 + 64 / 4);
    ASSERT_TRUE(quick.ok());
  }
  EXPECT_EQ(passes, 60);  // 946 tokens, 16 at a time.
}

TEST(EngineTest, ALongStateThatArrivesTwiceIsComputedOnce) {
  FakeModel model(10000);
  Engine engine(model, 64);
  std::array<absl::StatusOr<JobResult>, 2> results;
  int tokens = 0;
  for (auto& result : results) {
    engine.Submit(Recording(Flat(1000, 1, 10), result));
    tokens += engine.Step().tokens;
  }
  while (!engine.idle()) tokens += engine.Step().tokens;
  EXPECT_EQ(tokens, 1020);
  EXPECT_EQ(results[0]->logits, results[1]->logits);
}

TEST(EngineTest, AShortRequestIsNotChargedForALongStatesAttention) {
  FakeModel model(10000);
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(4000, 1, 10), "single_pass").ok());
  absl::StatusOr<JobResult> deep;
  absl::StatusOr<JobResult> shallow;
  engine.Submit(Recording(Flat(4000, 1, 10), deep));
  engine.Submit(Recording({{{-1, std::vector<Token>(10, 1), {0}}}}, shallow));
  EXPECT_EQ(engine.Step().tokens, 20);
  EXPECT_NEAR(deep->own_ms / shallow->own_ms, 3, 0.1);
}

TEST(EngineTest, ChunksShrinkAsTheContextGrows) {
  FakeModel model(10000);
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(3500, 1, 10), "single_pass").ok());
  EXPECT_EQ(model.pass_sizes, (std::vector{1024, 1024, 512, 512, 438}));
}

TEST(EngineTest, BackgroundWorkWaitsForLiveWorkAndThenRunsInSmallPasses) {
  FakeModel model(1000);
  Engine engine(model, 64);
  absl::StatusOr<JobResult> bulk;
  absl::StatusOr<JobResult> live;
  Job job = Recording(Flat(30, 1, 10), bulk);
  job.background = true;
  engine.Submit(std::move(job));
  engine.Submit(Recording({{{-1, {1, 2, 3}, {0}}}}, live));

  while (!engine.idle()) engine.Step();

  EXPECT_EQ(model.pass_sizes, (std::vector{3, 16, 16, 8}));
  EXPECT_TRUE(bulk.ok() && live.ok());
}

TEST(EngineTest, ProgressGivesTheLogitsOfEachWave) {
  FakeModel model(1000);
  Engine engine(model, 1024);
  absl::StatusOr<JobResult> result;
  std::vector<std::vector<float>> seen;
  Job job = Recording(Flat(100, 10, 30), result);
  job.strategy = "fork_kv";
  job.progress = [&](const JobOutput& output) {
    const std::vector<float>& logits = output.logits;
    seen.emplace_back(logits.begin(), logits.end());
  };
  engine.Submit(std::move(job));

  while (!engine.idle()) engine.Step();

  ASSERT_EQ(seen.size(), 2);
  EXPECT_EQ(seen[1], std::vector(result->logits.begin(), result->logits.begin() + 8));
}

TEST(EngineTest, APromptLongerThanTheCacheIsRefusedWithCountAndLimit) {
  FakeModel model(50);
  Engine engine(model, 16);
  EXPECT_TRUE(engine.Run(Flat(40, 5, 10), "fork_kv").ok());
  EXPECT_EQ(engine.Run(Flat(41, 5, 10), "fork_kv").status(),
            absl::InvalidArgumentError("a prompt has 51 tokens; the limit is 50"));
}

TEST(EngineTest, ACancelledRequestStopsBetweenChunks) {
  FakeModel model(1000);
  Engine engine(model, 16);
  absl::StatusOr<JobResult> result;
  Job job = Recording(Flat(100, 1, 10), result);
  const std::stop_source cancellation;
  job.cancelled = cancellation.get_token();
  engine.Submit(std::move(job));
  engine.Step();
  engine.Step();

  cancellation.request_stop();
  while (!engine.idle()) engine.Step();

  EXPECT_TRUE(absl::IsCancelled(result.status()));
  EXPECT_EQ(model.pass_sizes.size(), 2);
}

TEST(EngineTest, TheCacheSurvivesAFailedPass) {
  FakeModel model(1000);
  model.poison = 1;
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(100, 1, 2), "single_pass").ok());
  EXPECT_TRUE(absl::IsInternal(engine.Run(Flat(120, 2, 2), "single_pass").status()));
  const JobResult result = engine.Run(Flat(120, 1, 2), "single_pass").value();
  EXPECT_EQ(result.cached_tokens, 100);
  EXPECT_EQ(result.logits, std::vector{Expected(std::vector<Token>(120, 10), {0, 0}, 0)});
}

// A state that parts from Flat()'s after `shared` tokens.
TokenTree Parting(int shared, Token then) {
  TokenTree tree = Flat(200, 1, 10);
  std::fill(tree.nodes[0].tokens.begin() + shared, tree.nodes[0].tokens.end(), then);
  return tree;
}

TEST(EngineSnapshotsTest, SinglePassTakesOnePassAndSavesOnlyInTheState) {
  FakeModel model(1000, 50, 64);
  Engine engine(model, 1024);
  EXPECT_EQ(engine.Run(Flat(150, 10, 30), "single_pass")->cached_tokens, 0);
  EXPECT_EQ(engine.Run(Flat(150, 10, 30), "single_pass")->cached_tokens, 150);
  EXPECT_EQ(model.pass_sizes, (std::vector{450, 300}));
  EXPECT_EQ(model.touched_slots.size(), 3);  // At 64, 128 and 150.
}

TEST(EngineSnapshotsTest, AHitInMidStateReplaysFromTheLastIntervalAndOnlyOnce) {
  FakeModel model(1000, 50, 64);
  Engine engine(model, 1024);
  ASSERT_TRUE(engine.Run(Flat(200, 1, 10), "single_pass").ok());
  EXPECT_EQ(engine.Run(Parting(150, 1), "single_pass")->cached_tokens, 128);
  EXPECT_EQ(engine.Run(Parting(150, 2), "single_pass")->cached_tokens, 150);
  EXPECT_EQ(model.pass_sizes, (std::vector{210, 82, 60}));
}

TEST(EngineSnapshotsTest, QuestionsThatAreCutReuseTwoSlots) {
  FakeModel model(1000, 50, 64);
  Engine engine(model, 16);
  ASSERT_TRUE(engine.Run(Flat(10, 10, 50), "fork_kv").ok());
  EXPECT_EQ(std::reduce(model.pass_sizes.begin(), model.pass_sizes.end()), 510);
  EXPECT_EQ(model.touched_slots.size(), 3);
}

TEST(EngineSnapshotsTest, RequestsThatWaitTogetherShareTheirState) {
  FakeModel model(1000, 50, 64);
  Engine engine(model, 1024);
  std::array<absl::StatusOr<JobResult>, 2> results;
  for (auto& result : results) engine.Submit(Recording(Flat(100, 1, 10), result));
  EXPECT_EQ(engine.Step().tokens, 120);
  EXPECT_EQ(results[1]->cached_tokens, 100);
}

void ExpectRight(const absl::StatusOr<JobResult>& result, const std::vector<Token>& state,
                 const std::vector<RandomTrees::Question>& questions,
                 const RandomTrees::Request& request) {
  ASSERT_TRUE(result.ok()) << result.status();
  for (size_t q = 0; q < questions.size(); ++q) {
    for (size_t n = 0; n < questions[q].labels.size(); ++n) {
      ASSERT_EQ(result->logits.at(request.logits[q][n]),
                Expected(state, questions[q].tokens, questions[q].labels[n]));
    }
  }
}

// The parameter is whether the model needs snapshots.
class EngineLoadTest : public testing::TestWithParam<bool> {};

INSTANTIATE_TEST_SUITE_P(Snapshots, EngineLoadTest, testing::Bool());

FakeModel RandomFakeModel(RandomTrees& random, bool snapshots) {
  const int pages = random.Between(60, 200);
  if (!snapshots) return FakeModel(pages);
  return FakeModel{pages, random.Between(2, random.Between(2, 30)), random.Between(1, 20)};
}

CacheScope RandomScope(RandomTrees& random) {
  return {random.Between(0, 3) == 0 ? "other" : "",
          random.Between(0, 1) == 0 ? std::optional(2) : std::nullopt};
}

TEST_P(EngineLoadTest, EveryTokenSeesExactlyItsOwnPromptUnderLoadAndEviction) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomTrees random(seed, kVocabSize);
    const int pass_tokens = random.Between(1, 60);
    FakeModel model = RandomFakeModel(random, GetParam());
    Engine engine(model, pass_tokens);
    int unfinished = 0;
    std::vector<Token> state;
    std::vector<RandomTrees::Question> questions;
    for (int i = 0; i < 12; ++i) {
      if (i == 0 || random.Between(0, 1) == 0) state = random.Tokens(25, state);
      if (i == 0 || random.Between(0, 1) == 0)
        questions = random.Questions(random.Between(1, 8), 12);
      const RandomTrees::Request request = random.Either(state, questions);
      if (request.tree.Depth() > engine.max_tokens()) continue;
      const auto check = [=, &unfinished](const absl::StatusOr<JobResult>& result) {
        --unfinished;
        ExpectRight(result, state, questions, request);
      };
      ++unfinished;
      engine.Submit({.tree = request.tree,
                     .strategy = random.Strategy(),
                     .scope = RandomScope(random),
                     .background = random.Between(0, 3) == 0,
                     .finish = check});
      for (int steps = random.Between(0, 3); steps > 0; --steps) engine.Step();
    }
    for (int steps = 0; steps < 10000 && !engine.idle(); ++steps) engine.Step();
    ASSERT_EQ(unfinished, 0);
    ASSERT_LE(std::ranges::max(model.pass_sizes), pass_tokens);
  }
}

}  // namespace
}  // namespace canvass
