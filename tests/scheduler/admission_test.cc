#include "scheduler/dispatch/admission.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "common/base/status.h"

namespace canvass {
namespace {

constexpr QueueLimits kLimits = {.max_tokens = 100, .max_requests = 4};

class AdmissionTest : public testing::Test {
 protected:
  absl::StatusOr<AdmissionQueue::Ticket> Admit(int tokens, bool background = false,
                                               const std::string& model = "m") {
    return queue.Admit(model, tokens, background, kLimits, 250);
  }

  AdmissionQueue queue;
};

TEST_F(AdmissionTest, RefusesWithAHintUntilThereIsRoom) {
  auto first = Admit(50).value();
  const auto second = Admit(40).value();
  const absl::Status refusal = Admit(11).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refusal));
  EXPECT_EQ(RetryAfterMs(refusal), 250);
  EXPECT_EQ(Detail(refusal, kRefusalReason), "tokens");
  EXPECT_TRUE(Admit(10).ok());
  EXPECT_TRUE(Admit(50, false, "another model").ok());
  first.reset();
  EXPECT_TRUE(Admit(11).ok());
}

TEST_F(AdmissionTest, ARequestLargerThanTheQueueRunsAndLeavesRoomForOthers) {
  const auto huge = Admit(25000).value();
  EXPECT_TRUE(Admit(50).ok());
}

TEST_F(AdmissionTest, ALargeRequestStillLeavesRoomAfterTheLimitFalls) {
  const auto huge = queue.Admit("m", 25000, false, {.max_tokens = 60000}, 250).value();
  EXPECT_TRUE(Admit(50).ok());
}

TEST_F(AdmissionTest, BackgroundWorkLeavesHalfTheRoom) {
  const auto bulk = Admit(45, true).value();
  EXPECT_FALSE(Admit(6, true).ok());
  EXPECT_TRUE(Admit(25000).ok());
}

TEST_F(AdmissionTest, TinyRequestsAreBoundedInNumber) {
  const std::array held = {Admit(0).value(), Admit(0).value(), Admit(0).value(), Admit(0).value()};
  EXPECT_EQ(Detail(Admit(0).status(), kRefusalReason), "requests");
}

TEST_F(AdmissionTest, ManyThreadsNeverExceedTheBoundAndLeaveItEmpty) {
  {
    std::array<std::jthread, 8> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 500; ++i) {
          const auto ticket = Admit(i % 60, i % 3 == 0);
          EXPECT_LE(queue.depth("m").tokens, kLimits.max_tokens);
        }
      });
    }
  }
  EXPECT_EQ(queue.depth("m").tokens, 0);
  EXPECT_EQ(queue.depth("m").requests, 0);
}

}  // namespace
}  // namespace canvass
