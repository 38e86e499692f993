#include "common/net/call_gate.h"

#include <gtest/gtest.h>

namespace canvass {
namespace {

TEST(CallGateTest, DrainRefusesNewCallsAndWaitsForThoseInside) {
  CallGate gate;
  CallGate::Permit inside = gate.Enter().value();
  EXPECT_EQ(gate.Drain(Clock::duration::zero()), 1);
  EXPECT_TRUE(absl::IsUnavailable(gate.Enter().status()));
  inside.reset();
  EXPECT_EQ(gate.Drain(std::chrono::minutes(1)), 0);
}

}  // namespace
}  // namespace canvass
