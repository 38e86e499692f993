// Cuts the tree of a pass into paths that the delta rule can take side by side.
#pragma once

#include <vector>

#include "worker/kernels/cuda/calls.h"
#include "worker/pass.h"

namespace canvass::cuda {

// Where a walk forks, it leaves its state for the branches, which are walks of the next level. If
// it has come only a short way, each branch retraces it instead, which saves a launch.
struct DeltaWalks {
  explicit DeltaWalks(const PackedPass& pass);

  std::vector<std::vector<DeltaWalk>> levels;  // Each is one launch.
  std::vector<DeltaStep> steps;
  int stashes = 0;
};

}  // namespace canvass::cuda
