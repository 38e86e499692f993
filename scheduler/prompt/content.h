// How JSON content reads to the model.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace canvass {

// A JSON string gives its text. An object or array is written on one line with its keys in order,
// whatever its spacing and escapes were. Anything else is INVALID_ARGUMENT.
absl::StatusOr<std::string> JsonAsText(std::string_view json);

}  // namespace canvass
