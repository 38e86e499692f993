// How JSON content reads to the model.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "scheduler/prompt/phrase.h"

namespace canvass {

// A JSON string gives its text. An object or array is written on one line with its keys in order,
// whatever its spacing and escapes were. Anything else is INVALID_ARGUMENT. `array_item`
// goes before each item of an array.
absl::StatusOr<std::string> JsonAsText(std::string_view json, const Phrase& array_item = {});

}  // namespace canvass
