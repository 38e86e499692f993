// Fits the costs of strategies to their timings.
#pragma once

#include <span>

#include "common/cost/cost_model.h"

namespace canvass {

// Gives each family the non-negative costs with the least squared relative error on the timings of
// all its strategies, less those that were held up. A token is never free. A family that has no
// timing is left as it is.
void Fit(std::span<const Timing> timings, std::span<StrategyCost> costs);

}  // namespace canvass
