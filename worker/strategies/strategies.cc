#include "worker/strategies/strategies.h"

#include <algorithm>
#include <array>

namespace canvass {
namespace {

// A wave has enough rows for the matrix products to run near their best rate.
constexpr std::array kPlanners = {Planner{.name = "single_pass"},
                                  Planner{.name = "fork_kv", .wave_tokens = 256}};

}  // namespace

int Planner::Plan(TreeWalk& walk, Pass& pass, int max_tokens) const {
  if (wave_tokens == 0) return walk.AddTo(pass, max_tokens, /*state_only=*/false);
  if (!walk.past_state()) {
    const int added = walk.AddTo(pass, max_tokens, /*state_only=*/true);
    if (added > 0 || !walk.past_state()) return added;  // Otherwise it was cached.
  }
  return walk.AddTo(pass, std::min(max_tokens, wave_tokens), /*state_only=*/false);
}

std::span<const Planner> Planners() { return kPlanners; }

const Planner* FindPlanner(std::string_view name) {
  const auto* found = std::ranges::find(kPlanners, name, &Planner::name);
  return found == kPlanners.end() ? nullptr : found;
}

}  // namespace canvass
