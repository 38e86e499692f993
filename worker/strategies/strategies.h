// The strategies: planners that cut a request's tree into passes.
#pragma once

#include <span>
#include <string_view>

#include "worker/strategies/tree_walk.h"

namespace canvass {

struct Planner {
  std::string_view name;
  // If not zero, the state has passes of its own, and the questions follow over its cached keys and
  // values in waves of at most this many tokens. Otherwise they run together.
  int wave_tokens = 0;

  // Adds the request's next tokens to `pass`, at most `max_tokens`, and returns how many.
  int Plan(TreeWalk& walk, Pass& pass, int max_tokens) const;
};

// In order of preference, where their costs are equal.
std::span<const Planner> Planners();

// Null if there is none of that name.
const Planner* FindPlanner(std::string_view name);

}  // namespace canvass
