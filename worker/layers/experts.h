// Reads a mixture of experts.
#pragma once

#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// Each rank holds some of the columns of every expert, so that all have the same work, and gives
// its part of the sum. The experts may be stored one by one ("0.gate_proj.weight") or stacked
// ("gate_up_proj"). `scales` is as in MixtureWeights.
std::unique_ptr<Mixture> LoadExperts(const ExpertsSpec& spec, int hidden_size,
                                     const Weights& weights, at::Tensor scales = {});

}  // namespace canvass
