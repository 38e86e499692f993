// The model families, by the `model_type` in config.json.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/layers/spec.h"

namespace canvass {

struct Architecture {
  std::string model_type;
  DecoderSpec spec;
};

// One for each family: its `model_type` as a text-only model.
std::vector<std::string> FamilyTypes();

// Reads a config.json. INVALID_ARGUMENT, naming the cause, for a model that cannot be run exactly.
absl::StatusOr<Architecture> ReadArchitecture(const std::string& config_path);

}  // namespace canvass
