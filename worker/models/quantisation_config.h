// Reads the `quantization_config` of a config.json.
#pragma once

#include "worker/checkpoint/quantisation.h"
#include "worker/models/config.h"

namespace canvass {

// Throws std::invalid_argument for a form that is not read.
Quantisation ReadQuantisation(const Config& config);

}  // namespace canvass
