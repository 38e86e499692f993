// The `canvass capacity` command.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace canvass {

struct CapacityOptions {
  std::string profile_path;  // "-" for standard input.
  double rate = 0;           // Requests a second.
  int state_tokens = 300;
  int questions = 8;
  int question_tokens = 24;  // Of each question.
  double hit_ratio = 0;      // The share of requests whose state is cached.
  double utilisation = 0.7;
  int spare = 1;
  bool json = false;
};

// Prints how many workers like the profiled one that load needs.
absl::Status ShowCapacity(const CapacityOptions& options);

}  // namespace canvass
