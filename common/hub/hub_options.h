// Where the Hugging Face hub and its local cache are.
#pragma once

#include <string>

namespace canvass {

struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::string cache_dir;
  std::string token;      // Empty for none.
  std::string ca_bundle;  // Empty for the default certificates.
  bool offline = false;   // Use the cache alone.
  bool progress = true;
  int lookup_timeout_seconds = 10;
  int stall_timeout_seconds = 10;

  // Reads the variables that the `huggingface_hub` library reads.
  static HubOptions FromEnvironment();
};

}  // namespace canvass
