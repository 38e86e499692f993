#include "worker/engine/batch_policy.h"

#include <gtest/gtest.h>

#include <random>

namespace canvass {
namespace {

constexpr BatchLimits kLimits = {.pass_tokens = 64, .pages = 100, .running = 4};

std::vector<size_t> InThePass(const BatchPlan& plan) {
  std::vector<size_t> sequences;
  sequences.reserve(plan.turns.size());
  for (const BatchPlan::Turn& turn : plan.turns) sequences.push_back(turn.sequence);
  return sequences;
}

TEST(BatchPolicyTest, ALiveRequestTakesPagesFromTheBackgroundAndFromLongWork) {
  for (const bool background : {false, true}) {
    const std::vector<SequenceState> sequences = {
        {.lane = Lane::kDecode, .background = background, .running = true, .pages = 90},
        {.pages = 20, .tokens_left = 20}};
    const BatchPlan plan = PlanBatch(sequences, kLimits, 0, false);
    EXPECT_EQ(plan.without_pages, std::vector<size_t>{0});
    EXPECT_EQ(InThePass(plan), std::vector<size_t>{1});
  }
}

TEST(BatchPolicyTest, LongWorkIsNotStarvedOfPages) {
  const std::vector<SequenceState> sequences = {
      {.lane = Lane::kLongPrefill, .pages = 90, .tokens_left = 90, .passes_without_pages = 100},
      {.pages = 20, .tokens_left = 20}};
  EXPECT_EQ(InThePass(PlanBatch(sequences, kLimits, 0, true)), std::vector<size_t>{0});
}

TEST(BatchPolicyTest, ALongPrefillTakesFewPassesWhereAttentionIsCheap) {
  const auto passes = [](ChunkCosts costs, bool interactive) {
    std::vector<SequenceState> one = {{.lane = Lane::kLongPrefill, .tokens_left = 32768}};
    int count = 0;
    for (; one[0].context_tokens < 32768; ++count)
      one[0].context_tokens += PlanBatch(one, {4096, 1, 1, costs}, 0, interactive).turns[0].fill_to;
    return count;
  };
  EXPECT_GT(passes({}, false), 60);
  EXPECT_EQ(passes({27000, 300}, false), 9);
  EXPECT_LE(passes({2048, 512}, true), 32768 / 512);
}

TEST(BatchPolicyTest, AnyPlanKeepsToItsLimitsAndMakesProgress) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int n) { return static_cast<int>(random() % n); };
    std::vector<SequenceState> sequences(1 + below(10));
    for (SequenceState& sequence : sequences) {
      sequence = {.lane = static_cast<Lane>(below(3)),
                  .background = below(3) == 0,
                  .running = below(2) == 0,
                  .pages = 1 + below(kLimits.pages),
                  .tokens_left = 1 + below(100),
                  .depth = {below(2)}};
    }
    const BatchPlan plan = PlanBatch(sequences, kLimits, seed, seed % 3 == 0);
    ASSERT_FALSE(plan.turns.empty()) << seed;
    for (const BatchPlan::Turn& turn : plan.turns) {
      ASSERT_EQ(std::ranges::count(plan.without_pages, turn.sequence), 0) << seed;
      ASSERT_EQ(sequences[turn.sequence].depth, plan.depth) << seed;
      ASSERT_LE(turn.fill_to, kLimits.pass_tokens) << seed;
    }
    int pages = 0;
    for (const SequenceState& sequence : sequences) pages += sequence.pages;
    for (const size_t i : plan.without_pages) pages -= sequences[i].pages;
    ASSERT_LE(pages, kLimits.pages) << seed;
    ASSERT_LE(sequences.size() - plan.without_pages.size(), kLimits.running) << seed;
  }
}

}  // namespace
}  // namespace canvass
