#include "common/profile/choice.h"

#include <gtest/gtest.h>

#include "tests/support/costs.h"

namespace canvass {
namespace {

// Published for Gemma 4 on a DGX Spark.
StrategyCost Fork() { return PerQuestion("fork", 170 - 33, 33); }
StrategyCost Masked() { return PerQuestion("masked", 55, 7.7); }
StrategyCost Canvas() { return PerQuestion("canvas", 300, 0, Consistency::kIsolated); }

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
