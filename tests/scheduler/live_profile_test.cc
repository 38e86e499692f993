#include "scheduler/dispatch/live_profile.h"

#include <gtest/gtest.h>

#include "tests/support/costs.h"

namespace canvass {
namespace {

constexpr Shape kHundredTokens = {50, 0, 2, 50};

struct Traffic {
  double total_ms = 0;
  std::map<std::string, int> runs;
};

// Sends requests to a worker on which each strategy really takes `true_ms`.
Traffic Send(LiveProfile& live, int requests, const std::map<std::string, double>& true_ms) {
  Traffic traffic;
  for (int i = 0; i < requests; ++i) {
    Choice choice = *Choose(live.profile().strategies, kHundredTokens, {});
    live.Commit(choice);
    const std::string& strategy = choice.chosen().strategy;
    live.Observe(strategy, kHundredTokens, true_ms.at(strategy), 1);
    traffic.total_ms += true_ms.at(strategy);
    ++traffic.runs[strategy];
  }
  return traffic;
}

double Predicted(const LiveProfile& live, int strategy) {
  return live.profile().strategies[strategy].PredictMs(kHundredTokens);
}

LiveProfile TwoStrategies(double a_ms, double b_ms) {
  return LiveProfile({.strategies = {PerToken("a", a_ms / 100), PerToken("b", b_ms / 100)}});
}

TEST(LiveProfileTest, ASlowerMachineRaisesThePredictionOfAStrategyThatDidNotRun) {
  LiveProfile live = TwoStrategies(100, 200);
  EXPECT_EQ(Send(live, 20, {{"a", 150}}).runs.size(), 1);
  EXPECT_NEAR(Predicted(live, 0), 150, 3);
  EXPECT_NEAR(Predicted(live, 1), 300, 25);
}

TEST(LiveProfileTest, AStrategyThatWasWronglyThoughtSlowComesToBeChosen) {
  LiveProfile live = TwoStrategies(100, 160);
  Send(live, 2000, {{"a", 100}, {"b", 70}});
  EXPECT_GT(Send(live, 100, {{"a", 100}, {"b", 70}}).runs["b"], 95);
}

TEST(LiveProfileTest, RemeasuringAVerySlowStrategyCostsAtMostOnePercent) {
  LiveProfile live = TwoStrategies(100, 2000);
  Traffic traffic = Send(live, 10000, {{"a", 100}, {"b", 2000}});
  EXPECT_GT(traffic.runs["b"], 0);
  EXPECT_LE(traffic.total_ms, 1.01 * 100 * 10000);
}

TEST(LiveProfileTest, AForcedStrategyIsNeverSwapped) {
  LiveProfile live = TwoStrategies(100, 100);
  for (int i = 0; i < 1000; ++i) {
    Choice choice = *Choose(live.profile().strategies, kHundredTokens, {.strategy = "a"});
    live.Commit(choice);
    ASSERT_EQ(choice.chosen().strategy, "a");
  }
}

TEST(LiveProfileTest, SharingAPassDoesNotMakeItLookCheaper) {
  StrategyCost cost = PerToken("a", 1);
  cost.ms[kPerPass] = 100;
  LiveProfile live({.strategies = {cost}});
  for (int i = 0; i < 100; ++i) live.Observe("a", kHundredTokens, 100 + 100.0 / 4, 0.25);
  EXPECT_NEAR(Predicted(live, 0), 200, 1e-6);
}

TEST(LiveProfileTest, OneStallMovesItLittle) {
  LiveProfile live = TwoStrategies(100, 200);
  Send(live, 1, {{"a", 60000}});
  EXPECT_LT(Predicted(live, 0), 125);
}

}  // namespace
}  // namespace canvass
