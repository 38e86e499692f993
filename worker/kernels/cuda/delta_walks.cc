#include "worker/kernels/cuda/delta_walks.h"

namespace canvass::cuda {
namespace {

// A fork gets a level of its own if its branches would otherwise retrace this many rows in all.
constexpr int64_t kMinSavedRows = 64;

int32_t PlaceOf(Slot slot) { return slot == Segment::kNone ? kNowhere : slot; }

struct GrowingWalk {
  size_t level;
  int32_t start;
  std::vector<DeltaStep> steps;
  int rows = 0;
};

// How far a run's walk had come at its end, and what its followers are to do.
struct RunEnd {
  int followers = 0;
  size_t walk = 0, steps = 0;
  bool stored = false;
};

GrowingWalk Retrace(const GrowingWalk& other, size_t steps) {
  GrowingWalk walk{other.level, other.start};
  for (const DeltaStep& step : std::span(other.steps).first(steps)) {
    walk.steps.push_back({step.first_row, step.num_rows, 0, kNowhere});
    walk.rows += step.num_rows;
  }
  return walk;
}

// The index of the walk that takes `run`, which may be a new one.
size_t WalkFor(const PackedPass::Run& run, std::span<const RunEnd> ends,
               std::vector<GrowingWalk>& walks) {
  if (run.previous == Segment::kNone) {
    walks.push_back({0, PlaceOf(run.resume)});
    return walks.size() - 1;
  }
  const RunEnd& end = ends[run.previous];
  const GrowingWalk& before = walks[end.walk];
  if (!end.stored && before.steps.size() == end.steps) return end.walk;
  walks.push_back(end.stored ? GrowingWalk{before.level + 1, before.steps.back().save}
                             : Retrace(before, end.steps));
  return walks.size() - 1;
}

}  // namespace

DeltaWalks::DeltaWalks(const PackedPass& pass) {
  std::vector<RunEnd> ends(pass.runs.size());
  for (const PackedPass::Run& run : pass.runs) {
    if (run.previous != Segment::kNone) ++ends[run.previous].followers;
  }
  std::vector<GrowingWalk> walks;
  for (size_t i = 0; i < pass.runs.size(); ++i) {
    const PackedPass::Run& run = pass.runs[i];
    RunEnd& end = ends[i];
    end.walk = WalkFor(run, ends, walks);
    GrowingWalk& walk = walks[end.walk];
    walk.rows += run.num_rows;
    end.stored = int64_t{end.followers - 1} * walk.rows >= kMinSavedRows;
    const bool stashed = end.stored && run.save == Segment::kNone;
    walk.steps.push_back(
        {run.first_row, run.num_rows, 1, stashed ? ~stashes++ : PlaceOf(run.save)});
    end.steps = walk.steps.size();
  }
  for (const GrowingWalk& walk : walks) {
    levels.resize(std::max(levels.size(), walk.level + 1));
    levels[walk.level].push_back(
        {static_cast<int32_t>(steps.size()), static_cast<int32_t>(walk.steps.size()), walk.start});
    steps.insert(steps.end(), walk.steps.begin(), walk.steps.end());
  }
}

}  // namespace canvass::cuda
