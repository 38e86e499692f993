// Rotary position frequencies from a model's configuration.
#pragma once

#include <vector>

#include "worker/models/config.h"

namespace canvass {

// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`. Returns dim / 2
// frequencies. Throws std::invalid_argument for a RoPE type that is not implemented.
std::vector<float> RopeFrequencies(const Config& config, int dim);

}  // namespace canvass
