// The `canvass eval` command.
#pragma once

#include "learn/replies/readings.h"

namespace canvass {

struct EvalOptions {
  ReadingOptions reading;
  std::string calibration_path;  // If set, answers are scored both raw and with it.
  std::string against;           // A model or a calibration file; empty for none.
  std::string report_path;       // Empty for none.
  bool json = false;
};

absl::Status RunEval(const EvalOptions& options);

}  // namespace canvass
