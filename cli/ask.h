// The `canvass ask` command.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/client.h"

namespace canvass {

struct AskOptions {
  struct FlagQuestion {
    std::string flag;  // "--yes-no", "--choice" or "--score".
    std::string value;
  };

  std::string request_path;             // "-" for standard input; empty for none.
  std::optional<std::string> state;     // Replaces the file's.
  std::vector<FlagQuestion> questions;  // Added to the file's.
  std::string strategy;
  std::string consistency;
  std::string layout;
  std::optional<int> steps, draws;
  std::optional<uint64_t> seed;
  bool json = false;
  bool show_prompt = false;
  ClientOptions client;
};

// Prints the answers to standard output.
absl::Status Ask(const AskOptions& options);

}  // namespace canvass
