// Writes a new fit to a file that may already hold a set.
#pragma once

#include <optional>
#include <span>

#include "learn/cases/cases.h"
#include "scheduler/decision/calibration.h"

namespace canvass {

// The fits that `path` holds, if any. INVALID_ARGUMENT if they are of another set than that named
// `name` with those cases, and so are not ours to replace.
absl::StatusOr<std::vector<Calibration>> ReadOwnFits(const std::string& path,
                                                     const std::string& name,
                                                     std::span<const LabelledCase> cases);

// The text of the file. A named set keeps its latest fit for another revision, adapter or
// precision.
std::string FormatWithEarlierFit(const Calibration& fit, std::span<const Calibration> earlier);

}  // namespace canvass
