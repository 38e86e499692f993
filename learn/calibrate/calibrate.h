// The `canvass calibrate` command.
#pragma once

#include <optional>

#include "learn/calibrate/cascade.h"

namespace canvass {

struct CalibrateOptions {
  ReadingOptions reading;
  std::string output_path;
  std::string name;  // Empty for none.
  int min_labels = 20;
  int head_depth_percent = 67;  // 0 tries no head.
  bool general = false;         // Fit one temperature for all questions, known or not.
  std::optional<double> max_error, target_error, target_precision, target_recall;
  CascadeOptions cascade;
};

absl::Status RunCalibrate(const CalibrateOptions& options);

}  // namespace canvass
