#include "common/net/api_keys.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/digest.h"
#include "common/base/status.h"

namespace canvass {

absl::StatusOr<std::vector<std::string>> ParseApiKeys(std::string_view text) {
  std::vector<std::string> keys;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (!std::ranges::all_of(line, absl::ascii_isgraph)) {
      return Invalid("line ", number,
                     ": a key is printable ASCII with no spaces, alone on its line");
    }
    keys.emplace_back(line);
  }
  if (keys.empty()) return Invalid("it holds no key");
  return keys;
}

std::string_view BearerKey(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

absl::Status ApiKeys::Replace(std::string_view text) {
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> keys, ParseApiKeys(text));
  const std::scoped_lock lock(mutex_);
  digests_.clear();
  for (const std::string& key : keys) digests_.insert(Sha256(key));
  return absl::OkStatus();
}

absl::StatusOr<std::string> ApiKeys::Check(std::string_view authorization) const {
  const std::scoped_lock lock(mutex_);
  if (digests_.empty()) return "";
  const std::string_view key = BearerKey(authorization);
  if (key.empty()) {
    return absl::UnauthenticatedError(
        "this server needs an API key, as `authorization: Bearer KEY`");
  }
  std::string digest = Sha256(key);
  if (!digests_.contains(digest)) return absl::UnauthenticatedError("the API key is not valid");
  return digest;
}

}  // namespace canvass
