// Which models can be split over how many ranks.
#pragma once

#include "absl/status/status.h"
#include "worker/layers/spec.h"
#include "worker/parallel/group.h"

namespace canvass {

// INVALID_ARGUMENT names what does not divide, and the counts that would do.
absl::Status CheckSharding(const DecoderSpec& spec, int ranks);

ModelShapes ShapesOnRank(const DecoderSpec& spec, Rank rank);

}  // namespace canvass
