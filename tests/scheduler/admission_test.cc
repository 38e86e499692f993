#include "scheduler/dispatch/admission.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace canvass {
namespace {

class AdmissionTest : public testing::Test {
 protected:
  using Claim = AdmissionQueue::Claim;

  Claim& Add(const Claim& claim) {
    queue.Add(claims.emplace_back(claim));
    Fill();
    return claims.back();
  }
  Claim& Add(const std::string& account, int tokens) { return Add({account, 1, tokens}); }
  void Remove(Claim& claim) {
    queue.Remove(claim);
    claims.remove_if([&](const Claim& other) { return &other == &claim; });
    Fill();
  }
  void Fill() {
    while (queue.AdmitNext(limits) != nullptr) continue;
  }

  QueueLimits limits = {.max_tokens = 100, .max_requests = 4};
  AdmissionQueue queue;
  std::list<Claim> claims;
};

TEST_F(AdmissionTest, AnAccountsWorkWaitsForRoomInOrder) {
  Claim& first = Add("a", 50);
  Add("a", 40);
  const Claim& third = Add("a", 11);
  const Claim& small = Add("a", 1);
  EXPECT_FALSE(third.admitted || small.admitted);
  Remove(first);
  EXPECT_TRUE(third.admitted && small.admitted);
}

TEST_F(AdmissionTest, ALightAccountDoesNotWaitBehindAHeavyOne) {
  for (int i = 0; i < 10; ++i) Add("heavy", 50);
  Claim& light = Add("light", 10);
  EXPECT_TRUE(light.admitted);
  EXPECT_EQ(queue.depth().waiting, 8);
  const AdmissionQueue::Ahead ahead = queue.AheadOf({"other", 1, 10});
  EXPECT_EQ(ahead.waiting_tokens, 0);
  EXPECT_DOUBLE_EQ(ahead.admitted_share, 20.0 / 110);
  EXPECT_EQ(queue.AheadOf({"heavy", 1, 10}).waiting_tokens, 400);
}

TEST_F(AdmissionTest, RoomIsSharedByWeight) {
  limits.max_requests = 1000;
  for (int i = 0; i < 300; ++i) Add({i % 2 == 0 ? "a" : "b", i % 2 == 0 ? 3.0 : 1.0, 5});
  const auto held = [&](const std::string& account) {
    return std::ranges::count_if(
        claims, [&](const Claim& c) { return c.admitted && c.account == account; });
  };
  for (int i = 0; i < 60; ++i) Remove(*std::ranges::find(claims, true, &Claim::admitted));
  EXPECT_EQ(held("a"), 15);
  EXPECT_EQ(held("b"), 5);
}

TEST_F(AdmissionTest, ARequestLargerThanTheQueueRunsAndLeavesRoomForOthers) {
  EXPECT_TRUE(Add("a", 25000).admitted);
  EXPECT_TRUE(Add("a", 50).admitted);
}

TEST_F(AdmissionTest, ALargeRequestStillLeavesRoomAfterTheLimitFalls) {
  limits.max_tokens = 60000;
  Add("a", 25000);
  limits.max_tokens = 100;
  EXPECT_TRUE(Add("b", 50).admitted);
}

TEST_F(AdmissionTest, BackgroundWorkLeavesHalfTheRoom) {
  EXPECT_TRUE(Add({"a", 1, 45, true}).admitted);
  EXPECT_FALSE(Add({"b", 1, 6, true}).admitted);
  EXPECT_TRUE(Add("a", 25000).admitted);
}

TEST_F(AdmissionTest, TinyRequestsAreBoundedInNumber) {
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Add("a", 0).admitted);
  EXPECT_FALSE(Add("a", 0).admitted);
}

TEST_F(AdmissionTest, AnyMixStaysWithinTwiceTheLimitsAndAllOfItGetsIn) {
  std::mt19937 random(0);
  const auto below = [&](int n) { return static_cast<int>(random() % n); };
  for (int i = 0; i < 2000 || !claims.empty(); ++i) {
    if (i < 2000 && (claims.empty() || below(5) < 3)) {
      Add({std::string(1, static_cast<char>('a' + below(20))), 1.0 + below(3), below(80),
           below(4) == 0});
    } else {
      const auto admitted = std::ranges::find(claims, true, &Claim::admitted);
      ASSERT_NE(admitted, claims.end());
      Remove(*admitted);
    }
    ASSERT_LE(queue.depth().tokens, 2 * limits.max_tokens);
    ASSERT_LE(queue.depth().requests, 2 * limits.max_requests);
  }
  EXPECT_EQ(queue.depth().tokens, 0);
}

}  // namespace
}  // namespace canvass
