// The calibration file.
#pragma once

#include <string>
#include <string_view>

#include "scheduler/calibration/calibration.h"

namespace canvass {

inline constexpr int kCalibrationFormatVersion = 1;

std::string FormatCalibration(const Calibration& calibration);

// INVALID_ARGUMENT names the field at fault, or the format version if it is not known.
absl::StatusOr<Calibration> ParseCalibration(std::string_view json);

}  // namespace canvass
