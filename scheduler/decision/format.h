// The calibration file.
#pragma once

#include <string>
#include <string_view>

#include "scheduler/decision/calibration.h"

namespace canvass {

// Version 2 adds the layout "auto".
inline constexpr int kCalibrationFormatVersion = 2;

std::string FormatCalibration(const Calibration& calibration);

// INVALID_ARGUMENT names the field at fault, or the format version if it is not known.
absl::StatusOr<Calibration> ParseCalibration(std::string_view json);
// The same, from a file, which errors name.
absl::StatusOr<Calibration> ReadCalibration(const std::string& path);

}  // namespace canvass
