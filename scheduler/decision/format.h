// The calibration file.
#pragma once

#include <string>
#include <string_view>

#include "scheduler/decision/calibration.h"

namespace canvass {

// Version 2 adds the layout "auto". Version 3 adds the name, the states' shape, a floor for
// answering, familiarity, and a second fit. Version 4 adds question probes.
inline constexpr int kCalibrationFormatVersion = 4;

// A file holds one fit of a set, or two for different revisions. The newer is first.
std::string FormatCalibration(const Calibration& calibration, const Calibration* earlier = nullptr);

// INVALID_ARGUMENT names the field at fault, or the format version if it is not known.
absl::StatusOr<std::vector<Calibration>> ParseCalibrations(std::string_view json);
// The same, from a file, which errors name.
absl::StatusOr<std::vector<Calibration>> ReadCalibrations(const std::string& path);

// The files that `paths` stand for. A folder stands for its .json files, in order of name.
std::vector<std::string> CalibrationFiles(std::span<const std::string> paths);

}  // namespace canvass
