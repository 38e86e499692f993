#include "scheduler/prompt/label_tree.h"

#include <gtest/gtest.h>

#include <cmath>

namespace canvass {
namespace {

struct Reading {
  std::vector<double> probabilities;
  int tokens;
};

// Runs a model that gives each token a weight equal to its id, wherever it stands.
Reading Read(const std::vector<Label>& labels, int num_outcomes) {
  TokenTreeBuilder builder({1});
  const LabelTree tree(labels, num_outcomes, builder, TokenTreeBuilder::kEndOfState);
  const auto built = builder.Build();
  std::vector<Token> read;
  for (const auto& node : built.tree.nodes)
    read.insert(read.end(), node.labels.begin(), node.labels.end());
  std::vector<float> logits;
  logits.reserve(read.size());
  for (const int index : built.logit_of_ticket)
    logits.push_back(std::log(static_cast<float>(read[index])));
  return {tree.Probabilities(logits), built.tree.NumTokens() - 1};
}

void ExpectNear(const std::vector<double>& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-6) << i;
}

TEST(LabelTreeTest, SpellingsOfOneOutcomeAddUp) {
  ExpectNear(Read({{{1}, 0}, {{2}, 1}, {{3}, 0}, {{4}, 1}}, 2).probabilities, {0.4, 0.6});
}

TEST(LabelTreeTest, LabelsThatPartAtOnceCostNoTokens) {
  const Reading reading = Read({{{1, 7, 7, 7}, 0}, {{1, 7, 7, 8}, 0}, {{3, 7, 7}, 1}}, 2);
  ExpectNear(reading.probabilities, {0.25, 0.75});
  EXPECT_EQ(reading.tokens, 0);
}

TEST(LabelTreeTest, ProbabilitiesMultiplyWhereLabelsPartAgain) {
  const Reading reading = Read({{{1, 9, 2}, 0}, {{3}, 1}, {{1, 9, 6, 5}, 2}}, 3);
  ExpectNear(reading.probabilities, {0.25 * 0.25, 0.75, 0.25 * 0.75});
  EXPECT_EQ(reading.tokens, 2);
}

TEST(LabelTreeTest, LabelsWithTheSameTokensShareEqually) {
  ExpectNear(Read({{{4, 4}, 0}, {{4, 4}, 1}, {{1}, 2}}, 3).probabilities, {0.4, 0.4, 0.2});
}

}  // namespace
}  // namespace canvass
