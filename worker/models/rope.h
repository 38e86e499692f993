// Rotary position embeddings from a model's configuration.
#pragma once

#include <memory>

#include "worker/layers/spec.h"
#include "worker/models/config.h"

namespace canvass {

// Each throws std::invalid_argument for a RoPE type that is not implemented.

// What holds where the RoPE section itself is silent.
struct RopeDefaults {
  double theta = 1e4;
  // The share of a head that is rotated. Without one, only the proportional type may rotate less
  // than all of it.
  std::optional<double> share;
  int original_positions = 1;
  int max_positions = 1;
};

// `section` holds "rope_type" and what that type needs.
Rope ReadRope(const Config& section, int head_dim, const RopeDefaults& defaults);

// `rope_parameters`, or the older `rope_scaling`.
Config RopeSection(const Config& config);

std::string RopeType(const Config& section);

// The longest sequence that the model's RoPE is right for.
int ReadMaxPositions(const Config& config);

// For a model with one RoPE, in either spelling. It may be partial only if `default_share` is set.
Rope ReadModelRope(const Config& config, int head_dim, std::optional<double> default_share = {});

}  // namespace canvass
