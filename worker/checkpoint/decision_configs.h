// Reads each family of decision checkpoint's own settings.
#pragma once

#include "worker/checkpoint/torch_file.h"

namespace canvass {

// Each returns what ModelSource::decision_format() holds. INVALID_ARGUMENT names a setting that is
// wrong, or that would change the prompt or the read-out in a way that is not implemented.
absl::StatusOr<Json> H2oFormat(const Json& serve_config);
absl::StatusOr<Json> DeciderFormat(const Json& decider_config);
absl::StatusOr<Json> BaseLabsFormat(const Json& config, const Json& readout);
absl::StatusOr<Json> KevFormat(const TorchFile& head, bool is_adapter);

// The part of a config.json that marks a Base Labs checkpoint, or null.
const Json& BaseLabsOverrides(const Json& config);

}  // namespace canvass
