// The `canvass profile` command.
#pragma once

#include <string>

#include "cli/client.h"

namespace canvass {

struct ProfileOptions {
  double seconds = 120;
  std::string svg_path = "crossovers.svg";  // Empty for none.
  bool json = false;
  ClientOptions client;
};

// Measures and stores a profile, or fetches those that a server is using, and shows the crossovers.
absl::Status ShowProfile(const ProfileOptions& options);

}  // namespace canvass
