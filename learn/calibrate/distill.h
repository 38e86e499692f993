// The `canvass distill` command: probes for a set of questions, from states with no labels.
#pragma once

#include "learn/calibrate/cascade.h"

namespace canvass {

struct DistillOptions {
  ReadingOptions reading;
  std::string output_path;
  std::string name;
  CascadeOptions cascade{.max_loss = 0.02};
  // A Canvass server's HOST:PORT, or a System One server's URL. If it is empty, the model is its
  // own teacher.
  std::string teacher;
  ClientSettings teacher_connection;
};

absl::Status RunDistill(const DistillOptions& options);

}  // namespace canvass
