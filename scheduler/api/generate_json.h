// The JSON form of Generate.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"

namespace canvass {

// The fields of `block_diffusion` stand beside the others, and null means absent.
absl::StatusOr<v1::GenerateRequest> ParseGenerateRequest(std::string_view text);

// One line of JSON, for a whole generation.
std::string FormatGenerateResponse(const v1::GenerateResponse& response);

}  // namespace canvass
