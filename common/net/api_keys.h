// The keys that callers may use.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace canvass {

// The keys in a file: one a line, with blank lines and lines that start with # skipped. Fails if
// there is none. Errors never quote a key.
absl::StatusOr<std::vector<std::string>> ParseApiKeys(std::string_view text);

// The key in an Authorization header; empty if it holds no bearer key.
std::string_view BearerKey(std::string_view authorization);

// Lets everyone in until Replace() first succeeds. Thread-safe.
class ApiKeys {
 public:
  absl::Status Replace(std::string_view text);

  // The caller's cache scope: a digest of its key, or empty if no key is needed. UNAUTHENTICATED if
  // the key is missing or wrong.
  absl::StatusOr<std::string> Check(std::string_view authorization) const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> digests_;  // Comparing digests, the time taken says nothing of the keys.
};

}  // namespace canvass
