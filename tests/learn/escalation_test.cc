#include "learn/calibrate/escalation.h"

#include <gtest/gtest.h>

#include <random>

namespace canvass {
namespace {

// Confidence is uniform from 0.5 to 1, and an answer is wrong with a chance of 1 - confidence. So
// the true share of losses at a floor f is (1 - f) squared. If `alike`, a state's answers are all
// one answer, which is the worst case for a method that took them to be independent.
std::vector<ProbedState> Draw(unsigned seed, size_t questions, bool alike) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform;
  std::vector<ProbedState> states(600);
  for (ProbedState& state : states) {
    while (state.size() < questions) {
      const double confidence = 0.5 + uniform(random) / 2;
      state.resize(alike ? questions : state.size() + 1,
                   {{confidence, uniform(random) > confidence}});
    }
  }
  return states;
}

TEST(EscalationTest, ThePromiseFailsAtMostOnceInTenHoweverAnswersDependOnEachOther) {
  for (const auto& [questions, alike] : {std::pair(1, false), {20, false}, {20, true}}) {
    int broken = 0;
    double total_loss = 0;
    for (unsigned seed = 0; seed < 200; ++seed) {
      const double floor = FindProbeFloor(Draw(seed, questions, alike), 0.05, 0.1).value_or(1);
      broken += (1 - floor) * (1 - floor) > 0.05 ? 1 : 0;
      total_loss += (1 - floor) * (1 - floor);
    }
    EXPECT_LE(broken, 20) << questions << alike;
    EXPECT_GT(total_loss / 200, alike ? 0.01 : 0.02) << "it escalates far more than it needs to";
  }
}

TEST(EscalationTest, ItNeedsAsManyStatesAsItSays) {
  std::vector<ProbedState> states(StatesNeeded(3, 0.02, 0.1), ProbedState(3, {{0.9, false}}));
  EXPECT_EQ(FindProbeFloor(states, 0.02, 0.1), 0.9);
  states.pop_back();
  EXPECT_EQ(FindProbeFloor(states, 0.02, 0.1), std::nullopt);
}

TEST(EscalationTest, AnAnswerIsTheFirstGuessThatReachesTheFloor) {
  // The state's guess is wrong, so the floor must stay above it, however right the question's is.
  const std::vector states(999, ProbedState{{{0.7, true}, {0.8, false}}, {{}, {0.6, false}}});
  EXPECT_EQ(FindProbeFloor(states, 0.02, 0.1), 0.8);
  EXPECT_EQ(LossAt(states, 0.8), 0);
  EXPECT_EQ(LossAt(states, 0.6), 0.5);
  const std::vector wrong(999, ProbedState{{{0.9, false}}, {{0.5, false}, {0.8, true}}});
  EXPECT_EQ(FindProbeFloor(wrong, 0.02, 0.1), 0.9);
}

TEST(EscalationTest, AnUnfamiliarStateIsNeverProbed) {
  EXPECT_EQ(FindProbeFloor(std::vector(999, ProbedState(1)), 0.02, 0.1), std::nullopt);
}

}  // namespace
}  // namespace canvass
