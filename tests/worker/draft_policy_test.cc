#include "worker/engine/generate/draft_policy.h"

#include <gtest/gtest.h>

#include <random>

namespace canvass {
namespace {

struct Machine {
  double row_ms, proposal_ms, chance;  // A pass of one row takes 100 ms.
};

// The speed of 3,000 tokens under a policy, as a multiple of that without drafts.
double SpeedUp(DraftPolicy& policy, const Machine& machine) {
  std::mt19937 random(0);
  double ms = 0;
  int tokens = 0;
  while (tokens < 3000) {
    const int count = policy.Next().count;
    const double pass_ms = 100 + count * machine.row_ms;
    if (count > 0) policy.SeeDrafting(0, count, count * machine.proposal_ms);
    policy.SeePass(1 + count, pass_ms);
    ms += pass_ms + count * machine.proposal_ms;
    ++tokens;
    for (int i = 0; i < count; ++i, ++tokens) {
      const bool accepted = static_cast<double>(random() % 1000) < 1000 * machine.chance;
      policy.SeeVerdict(3, accepted);
      if (!accepted) break;
    }
  }
  return 100 * tokens / ms;
}

TEST(DraftPolicyTest, ALosingDrafterIsSwitchedOffAndComesBackOnceItWins) {
  DraftPolicy policy;
  EXPECT_GT(SpeedUp(policy, {.row_ms = 30, .proposal_ms = 30, .chance = 0.05}), 0.95);
  EXPECT_GT(SpeedUp(policy, {.row_ms = 5, .proposal_ms = 10, .chance = 0.9}), 1.8);
}

TEST(DraftPolicyTest, EvenGoodDraftsStopWhereARowCostsAsMuchAsAPass) {
  DraftPolicy policy;
  EXPECT_GT(SpeedUp(policy, {.row_ms = 100, .proposal_ms = 20, .chance = 0.8}), 0.95);
}

TEST(DraftPolicyTest, ATextThatKeepsRefusingGetsNoDraftsWhileOthersStillDo) {
  DraftPolicy policy;
  SpeedUp(policy, {.row_ms = 10, .proposal_ms = 0, .chance = 0.6});
  EXPECT_EQ(policy.Chance(3, /*refusals=*/1), policy.Chance(3, /*refusals=*/0));
  EXPECT_TRUE(policy.WorthChecking(policy.Chance(3, /*refusals=*/2)));
  EXPECT_FALSE(policy.WorthChecking(policy.Chance(3, /*refusals=*/4)));
}

}  // namespace
}  // namespace canvass
