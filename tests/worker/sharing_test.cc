// What the jobs of different callers can do to each other, and learn of each other.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/support/fake_model.h"
#include "worker/engine/engine.h"

namespace canvass {
namespace {

class SharingTest : public testing::Test {
 protected:
  static constexpr int kPassTokens = 64;

  std::vector<Token> Text(int length) {
    std::vector<Token> tokens(length);
    for (Token& token : tokens) token = static_cast<Token>(random() % kVocabSize);
    return tokens;
  }

  Job JobOf(const std::string& account, const std::vector<Token>& state, double weight = 1) {
    return {.tree = {{{.tokens = state}, {0, {1}, {2}}}},
            .strategy = "single_pass",
            .account = account,
            .weight = weight,
            .finish = [this, account, state](const absl::StatusOr<JobResult>& result) {
              last = result;
              if (!result.ok()) return;
              EXPECT_EQ(result->logits[0], Expected(state, {1}, 2));
              ++answered[account];
            }};
  }

  int CachedOf(const std::vector<Token>& state) {
    Job job = JobOf("", state);
    job.scope.public_tokens = 5;
    engine.Submit(job);
    while (!engine.idle()) engine.Step();
    return last.value().cached_tokens;
  }

  std::mt19937 random{0};
  std::map<std::string, int> answered;
  absl::StatusOr<JobResult> last;
  FakeModel model{4000};
  Engine engine{model, kPassTokens};
};

TEST_F(SharingTest, ALightCallerIsInTheNextPassBesideAnyBacklog) {
  for (const int length : {10, 60, 500}) {
    for (int i = 0; i < 200; ++i) engine.Submit(JobOf("heavy", Text(length)));
    for (int i = 0; i < 20; ++i) {
      engine.Step();
      const int before = answered["light"];
      engine.Submit(JobOf("light", Text(12)));
      engine.Step();
      ASSERT_EQ(answered["light"], before + 1) << length << " " << i;
      ASSERT_LE(model.pass_sizes.back(), kPassTokens / 2);
    }
    while (!engine.idle()) engine.Step();
  }
}

TEST_F(SharingTest, PassesAreSharedByTokensAndWeight) {
  for (const int scale : {1, 10}) {
    answered.clear();
    for (int i = 0; i < 400; ++i) engine.Submit(JobOf("small", Text(scale * 15)));
    for (int i = 0; i < 400; ++i) engine.Submit(JobOf("large", Text(scale * 45), 3));
    while (answered["small"] < 100) engine.Step();
    EXPECT_NEAR(answered["large"], 100, 15) << scale;
    while (!engine.idle()) engine.Step();
  }
}

TEST_F(SharingTest, ASharedScopeReusesOnlyItsOpeningWholeBlocksAndWholeStates) {
  const std::vector<Token> state = Text(5 + 2 * kCoarseBlockTokens + 20);
  EXPECT_EQ(CachedOf(state), 0);
  for (int wrong = 0; wrong < std::ssize(state); ++wrong) {
    ASSERT_EQ(CachedOf(state), std::ssize(state));
    std::vector<Token> guess(state.begin(), state.begin() + wrong + 1);
    const int blocks = 5 + (wrong - 5) / kCoarseBlockTokens * kCoarseBlockTokens;
    guess.back() = (guess.back() + 1) % kVocabSize;
    ASSERT_EQ(CachedOf(guess), wrong < 5 ? wrong : blocks) << wrong;
  }
}

TEST_F(SharingTest, AnExceptionOutsideTheModelFailsOnlyItsOwnJob) {
  Job faulty = JobOf("faulty", Text(200));
  absl::Status status;
  faulty.progress = [](const JobOutput& /*output*/) { throw std::runtime_error("a bug"); };
  faulty.finish = [&](const absl::StatusOr<JobResult>& result) { status = result.status(); };
  engine.Submit(faulty);
  engine.Submit(JobOf("sound", Text(10)));
  while (!engine.idle()) engine.Step();
  EXPECT_EQ(status, absl::InternalError("a bug"));
  EXPECT_EQ(answered["sound"], 1);
}

}  // namespace
}  // namespace canvass
