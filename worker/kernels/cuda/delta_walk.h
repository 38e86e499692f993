// The order in which the delta rule's kernel takes the runs of a pass.
#pragma once

#include <vector>

#include "worker/kernels/cuda/calls.h"
#include "worker/pass.h"

namespace canvass::cuda {

// A run's final state is stashed only if a run other than the next continues it, and only until the
// last of those has started.
struct DeltaWalk {
  explicit DeltaWalk(const PackedPass& pass) {
    const int count = static_cast<int>(pass.runs.size());
    std::vector<int> last_follower(count);
    for (int i = 0; i < count; ++i) {
      if (pass.runs[i].previous != Segment::kNone) last_follower[pass.runs[i].previous] = i;
    }
    std::vector<int32_t> unused;
    for (int i = 0; i < count; ++i) {
      const PackedPass::Run& run = pass.runs[i];
      DeltaStep step{.first_row = run.first_row,
                     .num_rows = run.num_rows,
                     .start = Place(run.resume),
                     .save = Place(run.save),
                     .stash = DeltaStep::kNowhere};
      if (run.previous != Segment::kNone) {
        step.start = run.previous == i - 1 ? DeltaStep::kLast : steps[run.previous].stash;
        if (step.start < 0 && last_follower[run.previous] == i) unused.push_back(step.start);
      }
      if (last_follower[i] > i + 1) {
        if (unused.empty()) unused.push_back(~stashes++);
        step.stash = unused.back();
        unused.pop_back();
      }
      steps.push_back(step);
    }
  }

  static int32_t Place(Slot slot) { return slot == Segment::kNone ? DeltaStep::kNowhere : slot; }

  // A step that does nothing.
  static constexpr DeltaStep kIdle{0, 0, DeltaStep::kLast, DeltaStep::kNowhere,
                                   DeltaStep::kNowhere};

  std::vector<DeltaStep> steps;
  int stashes = 0;
};

}  // namespace canvass::cuda
