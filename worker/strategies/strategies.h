// The strategies: planners that cut a request's tree into passes.
#pragma once

#include <span>
#include <string_view>

#include "worker/strategies/tree_walk.h"

namespace canvass {

struct Planner {
  std::string_view name;
  // Adds the request's next tokens to `pass`, at most `max_tokens`, and returns how many.
  int (*plan)(TreeWalk& walk, Pass& pass, int max_tokens);
};

// The default comes first.
std::span<const Planner> Planners();

// Null if there is none of that name.
const Planner* FindPlanner(std::string_view name);

}  // namespace canvass
