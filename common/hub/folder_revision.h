// Names the contents of a model in a local folder.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace canvass {

// "SAMPLES-WHOLE". The first digest covers `small_files`, which is their contents, and samples of
// the weights. The second covers every byte of the weights.
absl::StatusOr<std::string> FolderRevision(std::string_view small_files,
                                           std::span<const std::string> weight_paths);

}  // namespace canvass
