// The keys that callers may use, and what each entitles its holder to.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace canvass {

struct Account {
  std::string name = "anonymous";  // For logs and metrics.
  std::string scope;               // Of the prefix cache: the key's digest, or empty with no key.
  std::string id;                  // Calls with the same one have one share of the server.
  double weight = 1;
  int64_t tokens_per_minute = 0;    // 0 means any number.
  std::vector<std::string> models;  // Empty means all.
};

// The first key in the text of a key file. Errors never quote a key.
absl::StatusOr<std::string> FirstApiKey(std::string_view text);

// Writes a key file that only its owner can read, with one new key, unless the file exists.
absl::Status MakeKeyFile(const std::string& path);

// The key in an Authorization header; empty if it holds no bearer key.
std::string_view BearerKey(std::string_view authorization);

// It lets everyone in until Replace() is first called, and is thread-safe.
class ApiKeys {
 public:
  // Takes the text of a key file, as docs/security.md describes it. Even if that is an error, only
  // keys in the text work afterwards. A key on a faulty line keeps the account that it had, if any.
  absl::Status Replace(std::string_view text);

  // UNAUTHENTICATED if the key is missing or wrong. With no keys, each `peer` is an account.
  absl::StatusOr<Account> Check(std::string_view authorization, const std::string& peer = "") const;

 private:
  mutable absl::Mutex mutex_;
  // By digest, so that the time of a look-up says nothing of the keys.
  std::optional<std::map<std::string, Account>> accounts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace canvass
