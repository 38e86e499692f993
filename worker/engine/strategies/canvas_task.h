// Denoises canvases, and reads each slot's labels at the step that settles it.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/engine/strategies/canvas_tree.h"
#include "worker/engine/strategies/task.h"
#include "worker/models/model.h"

namespace canvass {

// Each step settles an equal share of a canvas's slots, the most confident first, by writing their
// likeliest labels into it. A canvas with random noise is read once for each draw.
absl::StatusOr<std::unique_ptr<Task>> StartDenoising(CanvasTree tree, int depth,
                                                     const Denoising& denoising,
                                                     const Model::Limits& limits);

}  // namespace canvass
