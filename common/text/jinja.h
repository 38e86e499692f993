// Renders Jinja as `transformers` does for chat templates.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace canvass {

// `variables` is a JSON object. `strftime_now` always gives 26 July 2024, so that no answer changes
// at midnight. INVALID_ARGUMENT if the template is malformed or raises an exception.
absl::StatusOr<std::string> RenderJinja(const std::string& source, const std::string& variables);

}  // namespace canvass
