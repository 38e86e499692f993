#include "common/cost/choice.h"

#include <gtest/gtest.h>

#include <random>

#include "scheduler/dispatch/live_profile.h"
#include "tests/support/costs.h"

namespace canvass {
namespace {

// Published for Gemma 4 on a DGX Spark.
StrategyCost Fork() { return PerQuestion("fork", 170 - 33, 33); }
StrategyCost Masked() { return PerQuestion("masked", 55, 7.7); }
StrategyCost Canvas() { return PerQuestion("canvas", 300, 0, Consistency::kIsolated); }

StrategyCost Joint(double ms) { return PerQuestion("canvas/joint", ms, 0, Consistency::kJoint); }

Shape Asking(int questions) { return kScenarios[1].With(questions); }

TEST(ChoiceTest, LeavesForkForCanvasAtFiveQuestionsWithoutMasked) {
  const std::array costs = {Fork(), Canvas()};
  EXPECT_EQ(Choose(costs, Asking(4), {})->chosen().strategy, "fork");
  EXPECT_EQ(Choose(costs, Asking(5), {})->chosen().strategy, "canvas");
  EXPECT_EQ(Crossovers(costs, kScenarios[1]), (std::vector<Crossover>{{1, "fork"}, {5, "canvas"}}));
}

TEST(ChoiceTest, LeavesMaskedForCanvasAtThirtyTwoQuestions) {
  const std::array costs = {Fork(), Masked(), Canvas()};
  EXPECT_EQ(Choose(costs, Asking(31), {})->chosen().strategy, "masked");
  EXPECT_EQ(Choose(costs, Asking(32), {})->chosen().strategy, "canvas");
  EXPECT_EQ(Crossovers(costs, kScenarios[1]),
            (std::vector<Crossover>{{1, "masked"}, {32, "canvas"}}));
}

TEST(ChoiceTest, OnABusyWorkerFewerPassesWin) {
  std::array costs = {PerQuestion("fork", 10, 0), PerQuestion("masked", 12, 0)};
  costs[0].wave_tokens = 256;
  EXPECT_EQ(Choose(costs, Asking(1), {})->chosen().strategy, "fork");
  const Choice busy = *Choose(costs, Asking(1), {.shared_pass_ms = 100});
  EXPECT_EQ(busy.chosen().strategy, "masked");
  EXPECT_EQ(busy.chosen().predicted_ms, 12);
}

TEST(ChoiceTest, GivesEachCandidateAndTheReason) {
  const Choice choice = *Choose(std::array{Fork(), Masked(), Canvas()}, Asking(10), {});
  ASSERT_EQ(choice.candidates.size(), 3);
  EXPECT_EQ(choice.candidates[2].strategy, "fork");
  EXPECT_DOUBLE_EQ(choice.candidates[2].predicted_ms, 467);
  EXPECT_EQ(choice.Explain(),
            "the lowest predicted latency: 132.0 ms, against 300.0 ms for canvas");
}

TEST(ChoiceTest, AStrictConsistencyRulesOutAQuickerStrategy) {
  const Choice choice =
      *Choose(std::array{Fork(), Canvas()}, Asking(100), {.consistency = Consistency::kExact});
  EXPECT_EQ(choice.chosen().strategy, "fork");
  EXPECT_EQ(choice.reason, Choice::Reason::kOnly);
}

TEST(ChoiceTest, AForcedStrategyRunsHoweverSlow) {
  const Choice choice = *Choose(std::array{Fork(), Canvas()}, Asking(100), {.strategy = "fork"});
  EXPECT_EQ(choice.chosen().strategy, "fork");
  EXPECT_EQ(choice.Explain(), "forced by the request");
}

TEST(ChoiceTest, AForcedCanvasIsJointIfThatIsAllowedAndCanBeWritten) {
  const std::array costs = {Masked(), Canvas(), Joint(1000)};
  const StrategyConstraints constraints{"canvas", Consistency::kJoint};
  EXPECT_EQ(Choose(costs, Asking(3), constraints, Asking(3))->chosen().strategy, "canvas/joint");
  EXPECT_EQ(Choose(costs, Asking(3), constraints)->chosen().strategy, "canvas");
  EXPECT_EQ(
      Choose(costs, Asking(3), {"auto", Consistency::kJoint, true}, Asking(3))->candidates.size(),
      1);
}

TEST(ChoiceTest, OnlyAJointRequestEverGetsAJointCanvas) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  int joint_runs = 0;
  for (int profile = 0; profile < 20; ++profile) {
    LiveProfile live({.strategies = {Masked(), Canvas(), Joint(between(1, 400))}});
    for (int request = 0; request < 1000; ++request) {  // Enough for each to be remeasured.
      const StrategyConstraints constraints{between(0, 3) == 0 ? "canvas" : "auto",
                                            static_cast<Consistency>(between(0, 2))};
      const Shape shape = Asking(between(1, 128));
      absl::StatusOr<Choice> choice = Choose(live.profile().strategies, shape, constraints, shape);
      if (!choice.ok()) continue;
      live.Commit(*choice);
      const bool joint = choice->chosen().strategy == "canvas/joint";
      ASSERT_TRUE(!joint || constraints.consistency == Consistency::kJoint);
      joint_runs += joint ? 1 : 0;
    }
  }
  EXPECT_GT(joint_runs, 1000);
}

TEST(ChoiceTest, AnImpossibleWishSaysWhatIsPossible) {
  const std::array costs = {Fork(), Canvas()};
  EXPECT_EQ(Choose(costs, Asking(1), {.strategy = "masked"}).status().message(),
            "this model cannot run the strategy masked; it can run fork, canvas");
  EXPECT_EQ(Choose(costs, Asking(1), {"canvas", Consistency::kExact}).status().message(),
            "this model cannot run the strategy canvas with consistency exact; it can run fork, "
            "canvas (with consistency isolated)");
}

}  // namespace
}  // namespace canvass
