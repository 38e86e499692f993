// Checks a JSON schema before the grammar engine sees it.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace canvass {

inline constexpr size_t kMaxSchemaBytes = 256 << 10;

// The schema as llguidance is to get it. INVALID_ARGUMENT names a keyword that would not be
// enforced, or a reference that never ends.
absl::StatusOr<std::string> PrepareSchema(std::string_view text);

}  // namespace canvass
