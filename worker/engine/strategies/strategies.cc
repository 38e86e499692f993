#include "worker/engine/strategies/strategies.h"

#include <algorithm>

#include "common/base/status.h"
#include "worker/engine/strategies/canvas_task.h"
#include "worker/engine/strategies/pointer_task.h"

namespace canvass {
namespace {

// A wave has enough rows for the matrix products to run near their best rate.
constexpr int kWaveTokens = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Planner::Start(const TokenTree& tree,
                                                     const Denoising& denoising,
                                                     const Model::Limits& limits) const {
  if (canvas && tree.reading != TokenTree::Reading::kNextToken)
    return Invalid("this checkpoint's format cannot be read on a canvas");
  if (tree.reading == TokenTree::Reading::kPointer) return PointerTask::Start(tree, limits);
  if (!canvas) return std::make_unique<NextTokenTask>(tree, limits);
  CANVASS_ASSIGN_OR_RETURN(CanvasTree canvases, consistency == Consistency::kJoint
                                                    ? JointCanvases(tree, limits.diffusion)
                                                    : IsolatedCanvases(tree, limits.diffusion));
  return StartDenoising(std::move(canvases), tree.Depth(), denoising, limits);
}

int Planner::Plan(TreeWalk& walk, Pass& pass, int max_tokens) const {
  if (wave_tokens == 0) return walk.AddTo(pass, max_tokens, /*state_only=*/false);
  if (!walk.past_state()) {
    const int added = walk.AddTo(pass, max_tokens, /*state_only=*/true);
    if (added > 0 || !walk.past_state()) return added;  // Otherwise it was cached.
  }
  return walk.AddTo(pass, std::min(max_tokens, wave_tokens), /*state_only=*/false);
}

std::vector<Planner> Planners(const Diffusion& diffusion) {
  std::vector<Planner> planners;
  if (diffusion.autoregressive) {
    planners.push_back({.name = "single_pass"});
    planners.push_back({.name = "fork_kv", .wave_tokens = kWaveTokens});
  }
  if (diffusion.denoises()) {
    // Where there is a causal mode, its numbers are the exact ones.
    const auto level = diffusion.autoregressive ? Consistency::kIsolated : Consistency::kExact;
    planners.push_back({.name = "diffusion_canvas", .canvas = true, .consistency = level});
    planners.push_back(
        {.name = "diffusion_canvas/joint", .canvas = true, .consistency = Consistency::kJoint});
  }
  return planners;
}

}  // namespace canvass
