#include "worker/strategies/strategies.h"

#include <algorithm>
#include <array>

namespace canvass {
namespace {

// Enough rows for the matrix products to run near their best rate.
constexpr int kWaveTokens = 256;

// The state alone, and then the questions over its cached keys and values, a wave at a time.
int ForkKv(TreeWalk& walk, Pass& pass, int max_tokens) {
  if (!walk.past_state()) return walk.AddTo(pass, max_tokens, /*state_only=*/true);
  return walk.AddTo(pass, std::min(max_tokens, kWaveTokens), /*state_only=*/false);
}

// The state and the questions together, in one pass unless they outgrow it.
int SinglePass(TreeWalk& walk, Pass& pass, int max_tokens) {
  return walk.AddTo(pass, max_tokens, /*state_only=*/false);
}

constexpr std::array kPlanners = {Planner{"single_pass", SinglePass}, Planner{"fork_kv", ForkKv}};

}  // namespace

std::span<const Planner> Planners() { return kPlanners; }

const Planner* FindPlanner(std::string_view name) {
  const auto* found = std::ranges::find(kPlanners, name, &Planner::name);
  return found == kPlanners.end() ? nullptr : found;
}

}  // namespace canvass
