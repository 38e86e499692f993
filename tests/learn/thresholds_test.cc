#include "learn/calibrate/thresholds.h"

#include <gtest/gtest.h>

#include <random>

namespace canvass {
namespace {

// Confidence is uniform from 0.5 to 1, and the chance of error falls in a line to 0 from `worst`.
FitCases Draw(int count, double worst, std::mt19937& random) {
  std::uniform_real_distribution<double> uniform;
  FitCases cases;
  for (int i = 0; i < count; ++i) {
    const double doubt = uniform(random);
    cases.push_back({{1 - doubt / 2, doubt / 2}, {}, uniform(random) < worst * doubt ? 1U : 0U});
  }
  return cases;
}

TEST(AnswerFloorTest, TheTrueErrorIsOverItsBoundAtMostOneTimeInTen) {
  for (const double worst : {0.11, 0.2, 0.5}) {
    int exceeded = 0;
    double answered = 0;
    for (unsigned seed = 0; seed < 200; ++seed) {
      std::mt19937 random(seed);
      const AnswerFloor found = FindAnswerFloor(Draw(600, worst, random), 0.05);
      const double share = std::max(0.0, 2 * (1 - found.floor));
      if (worst * share / 2 > 0.05) ++exceeded;
      answered += share / 200;
    }
    EXPECT_LE(exceeded, 20) << worst;
    // In the easiest setting, endless labels would let it answer 91% of the cases.
    EXPECT_GT(answered, worst == 0.11 ? 0.4 : 0) << worst;
  }
}

TEST(AnswerFloorTest, WithNoMistakeItNeedsAsManyCasesAsTheBinomialSays) {
  std::mt19937 random(0);
  // 0.95 to the power of 59 is the first below 0.05.
  EXPECT_EQ(FindAnswerFloor(Draw(59, 0, random), 0.05).answered, 59);
  const AnswerFloor too_few = FindAnswerFloor(Draw(58, 0, random), 0.05);
  EXPECT_EQ(too_few.answered, 0);
  EXPECT_GT(too_few.floor, 1);
  EXPECT_GT(too_few.cases_needed, 58);
}

}  // namespace
}  // namespace canvass
