#include "common/hub/hub_options.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/file.h"

namespace canvass {
namespace {

// The first of `names` that is set and not empty.
std::string Variable(std::initializer_list<const char*> names, std::string fallback = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

std::string PathVariable(std::initializer_list<const char*> names, std::string fallback) {
  const std::string path = Variable(names, std::move(fallback));
  return path.starts_with("~/") ? Variable({"HOME"}, ".") + path.substr(1) : path;
}

bool IsOn(const char* name) {
  const std::string value = absl::AsciiStrToUpper(Variable({name}));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

int Seconds(const char* name, int fallback) {
  double seconds = 0;
  if (!absl::SimpleAtod(Variable({name}), &seconds) || !(seconds > 0)) return fallback;
  return static_cast<int>(std::clamp(seconds, 1.0, 86400.0));
}

}  // namespace

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  options.endpoint = Variable({"HF_ENDPOINT"}, options.endpoint);
  while (options.endpoint.ends_with('/')) options.endpoint.pop_back();

  const std::string home =
      PathVariable({"HF_HOME"}, PathVariable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  options.cache_dir = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub");
  const std::string token_path = PathVariable({"HF_TOKEN_PATH"}, home + "/token");
  options.token =
      Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, ReadFile(token_path).value_or(""));
  absl::StripAsciiWhitespace(&options.token);

  options.ca_bundle = Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  options.offline = IsOn("HF_HUB_OFFLINE");
  options.progress = !IsOn("HF_HUB_DISABLE_PROGRESS_BARS");
  options.lookup_timeout_seconds = Seconds("HF_HUB_ETAG_TIMEOUT", options.lookup_timeout_seconds);
  options.stall_timeout_seconds = Seconds("HF_HUB_DOWNLOAD_TIMEOUT", options.stall_timeout_seconds);
  return options;
}

}  // namespace canvass
