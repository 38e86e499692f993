#include "worker/models/splitting.h"

#include "common/status.h"

namespace canvass {
namespace {

// The segments from `first` up to `end`, once all before them have run. Their earlier ancestors are
// computed again, but store and report nothing.
Pass PartOf(const Pass& pass, int first, int end) {
  std::vector<bool> needed(end);
  for (int i = end - 1; i >= 0; --i) {
    needed[i] = needed[i] || i >= first;
    if (needed[i] && pass.segments[i].parent != Segment::kNone) {
      needed[pass.segments[i].parent] = true;
    }
  }
  Pass part{.prefixes = pass.prefixes, .layers = pass.layers};
  std::vector<int> renumbered(end);
  for (int i = 0; i < end; ++i) {
    if (!needed[i]) continue;
    renumbered[i] = static_cast<int>(part.segments.size());
    Segment& segment = part.segments.emplace_back(pass.segments[i]);
    if (segment.parent != Segment::kNone) segment.parent = renumbered[segment.parent];
    if (i >= first) continue;
    segment.keep.clear();
    segment.readouts.clear();
    segment.save = Segment::kNone;
  }
  return part;
}

}  // namespace

absl::StatusOr<PassOutput> SplittingModel::Run(const Pass& pass) {
  return RunRange(pass, 0, static_cast<int>(pass.segments.size()));
}

absl::StatusOr<PassOutput> SplittingModel::RunRange(const Pass& pass, int first, int end) {
  absl::StatusOr<PassOutput> output = end - first == std::ssize(pass.segments)
                                          ? model_.Run(pass)
                                          : model_.Run(PartOf(pass, first, end));
  if (!absl::IsResourceExhausted(output.status()) || end - first < 2) return output;
  ++splits_;
  const int middle = (first + end) / 2;
  CANVASS_ASSIGN_OR_RETURN(output, RunRange(pass, first, middle));
  CANVASS_ASSIGN_OR_RETURN(const PassOutput rest, RunRange(pass, middle, end));
  output->insert(output->end(), rest.begin(), rest.end());
  return output;
}

}  // namespace canvass
