// The strategies: planners that lay a request's tree out and cut it into passes.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/cost/cost_model.h"
#include "worker/engine/strategies/task.h"
#include "worker/engine/strategies/tree_walk.h"
#include "worker/models/model.h"

namespace canvass {

struct Planner {
  std::string_view name;
  // If not zero, the state has passes of its own, and the questions follow over its cached keys and
  // values in waves of at most this many tokens. Otherwise they run together.
  int wave_tokens = 0;
  bool canvas = false;  // Whether labels are read at denoised slots, and not as next tokens.
  Consistency consistency = Consistency::kExact;

  // As in StrategyCost.
  std::string_view Family() const { return canvas ? name : "causal"; }
  // `tree` must be valid, and outlive the task.
  absl::StatusOr<std::unique_ptr<Task>> Start(const TokenTree& tree, const Denoising& denoising,
                                              const Model::Limits& limits) const;
  // Adds the request's next tokens to `pass`, as TreeWalk::AddTo() does, and returns how many.
  int Plan(TreeWalk& walk, Pass& pass, int max_tokens) const;
};

// Those that such a model can run, in order of preference where their costs are equal.
std::vector<Planner> Planners(const Diffusion& diffusion);

}  // namespace canvass
