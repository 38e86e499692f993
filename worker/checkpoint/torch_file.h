// Reads what `torch.save` has written, and runs none of it.
#pragma once

#include <string>

#include "common/base/json.h"
#include "worker/checkpoint/safetensors.h"

namespace canvass {

// The contents of a saved dictionary.
struct TorchFile {
  Json scalars = Json::object();  // A container that is not empty counts as true.
  StoredTensors tensors;          // Those of a dictionary inside it are named "OUTER.INNER".
};

// INVALID_ARGUMENT names the file, and any function but those that rebuild tensors and
// dictionaries.
absl::StatusOr<TorchFile> ReadTorchFile(const std::string& path);

}  // namespace canvass
