// The `canvass generate` command.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "cli/client.h"

namespace canvass {

struct GenerateOptions {
  std::string prompt;  // "-" for standard input.
  std::optional<std::string> state;
  v1::GenerateRequest request;        // The other fields.
  std::optional<std::string> schema;  // JSON, or a path.
  bool json = false;
  ClientOptions client;
};

// Prints the reply to standard output as it comes.
absl::Status Generate(const GenerateOptions& options);

}  // namespace canvass
