// The `canvass batch` command.
#pragma once

#include <string>

#include "client/client.h"
#include "learn/cases/rows.h"

namespace canvass {

struct BatchOptions {
  InputOptions input;
  std::string output_path;  // Empty for standard output.
  std::string set;          // Empty for none.
  bool strict = false;
  int concurrency = 64;
  ClientOptions client;
};

// Writes one result for each row, in order. Fails at the end if any row did.
absl::Status RunBatch(const BatchOptions& options);

}  // namespace canvass
