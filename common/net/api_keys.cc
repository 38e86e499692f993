#include "common/net/api_keys.h"

#include <fcntl.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {
namespace {

struct KeyLine {
  int number;
  std::vector<std::string_view> words;  // The key, and then its settings.
};

std::vector<KeyLine> KeyLines(std::string_view text) {
  std::vector<KeyLine> lines;
  int number = 0;
  for (const auto line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
    words.erase(std::ranges::find(words, '#', [](std::string_view word) { return word[0]; }),
                words.end());
    ++number;
    if (!words.empty()) lines.push_back({number, std::move(words)});
  }
  return lines;
}

// A word that is no setting may be part of a key, so it is not quoted.
absl::Status ReadSetting(std::string_view word, Account& account) {
  const std::pair<std::string, std::string> setting = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const std::string name = absl::AsciiStrToLower(setting.first);
  const std::string& value = setting.second;
  if (name == "name") {
    const auto plain = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains("._@-", c);
    };
    if (value.empty() || value.size() > 64 || !std::ranges::all_of(value, plain))
      return Invalid("name takes 1 to 64 letters, digits and the signs . _ @ -");
    account.name = account.id = value;
  } else if (name == "weight") {
    double& weight = account.weight;
    if (!absl::SimpleAtod(value, &weight) || !(weight >= 0.001) || weight > 1000)
      return Invalid("weight takes a number from 0.001 to 1000");
  } else if (name == "rate") {
    if (!absl::SimpleAtoi(value, &account.tokens_per_minute) || account.tokens_per_minute < 1)
      return Invalid("rate takes a whole number of tokens a minute");
  } else if (name == "models") {
    account.models = absl::StrSplit(value, ',', absl::SkipEmpty());
    if (account.models.empty()) return Invalid("models takes names with commas between them");
  } else {
    return Invalid(
        "a key has no spaces, and only name=, weight=, rate=, models= and a # comment may follow");
  }
  return absl::OkStatus();
}

absl::StatusOr<Account> ReadAccount(const KeyLine& line) {
  const std::string place = absl::StrCat("line ", line.number);
  const std::string_view key = line.words[0];
  if (!std::ranges::all_of(key, absl::ascii_isgraph))
    return Invalid(place, ": a key is printable ASCII");
  // Otherwise deleting just the key from a line would leave one that anybody can guess.
  if (Account unused; ReadSetting(key, unused).ok())
    return Invalid(place, ": the key must come first");
  Account account{.name = "unnamed", .scope = Sha256(key)};
  account.id = account.scope;
  for (const std::string_view word : std::span(line.words).subspan(1))
    CANVASS_RETURN_IF_ERROR(Within(place, ReadSetting(word, account)));
  return account;
}

}  // namespace

absl::StatusOr<std::string> FirstApiKey(std::string_view text) {
  const std::vector<KeyLine> lines = KeyLines(text);
  if (lines.empty()) return Invalid("it holds no key");
  CANVASS_RETURN_IF_ERROR(ReadAccount(lines[0]).status());
  return std::string(lines[0].words[0]);
}

absl::Status MakeKeyFile(const std::string& path) {
  std::array<char, 24> secret{};
  if (getentropy(secret.data(), secret.size()) != 0)
    return absl::ErrnoToStatus(errno, "getentropy");
  CANVASS_RETURN_IF_ERROR(MakeParents(path));
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file.get() < 0 && errno == EEXIST) return absl::OkStatus();
  const std::string key = absl::BytesToHexString({secret.data(), secret.size()});
  if (file.get() < 0 || !WriteAll(file.get(), key + "\n"))
    return absl::ErrnoToStatus(errno, "cannot write " + path);
  Log("made an API key in ", path);
  return absl::OkStatus();
}

std::string_view BearerKey(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

absl::Status ApiKeys::Replace(std::string_view text) {
  const std::vector<KeyLine> lines = KeyLines(text);
  absl::Status status = lines.empty() ? Invalid("it holds no key") : absl::OkStatus();
  const absl::MutexLock lock(mutex_);
  std::map<std::string, Account> accounts;
  for (const KeyLine& line : lines) {
    const std::string digest = Sha256(line.words[0]);
    const absl::StatusOr<Account> account = ReadAccount(line);
    status.Update(account.status());
    if (account.ok()) {
      const auto [first, added] = accounts.emplace(digest, *account);
      if (!added && line.words.size() > 1)
        status.Update(Invalid("line ", line.number, ": its key is on an earlier line too"));
    } else if (accounts_) {
      accounts.insert(accounts_->extract(digest));
    }
  }
  accounts_ = std::move(accounts);
  return status;
}

absl::StatusOr<Account> ApiKeys::Check(std::string_view authorization,
                                       const std::string& peer) const {
  const absl::ReaderMutexLock lock(mutex_);
  if (!accounts_) return Account{.id = peer};
  const std::string_view key = BearerKey(authorization);
  if (key.empty()) {
    return absl::UnauthenticatedError(
        "this server needs an API key, as `authorization: Bearer KEY`");
  }
  const auto found = accounts_->find(Sha256(key));
  if (found == accounts_->end()) return absl::UnauthenticatedError("the API key is not valid");
  return found->second;
}

}  // namespace canvass
