#include "learn/replies/reply_store.h"

#include <fcntl.h>

#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// After this line, each has a key, a serialised reply in Base64, and a checksum of both.
constexpr std::string_view kStoreHeader = "canvass-replies 2\n";
// After this one, each record is its key, its length in ten digits, and a serialised reply.
constexpr std::string_view kVersion1Header = "canvass-replies 1\n";
constexpr size_t kKeyBytes = 64;

std::string FormatRecord(std::string_view key, std::string_view reply) {
  const std::string text = absl::StrCat(key, " ", absl::Base64Escape(reply));
  return absl::StrFormat("%s %08x\n", text, static_cast<uint32_t>(absl::ComputeCrc32c(text)));
}

// A last record that is cut short is dropped.
absl::StatusOr<std::string> FromVersion1(std::string_view records) {
  constexpr size_t kHeadBytes = kKeyBytes + 10;
  std::string text(kStoreHeader);
  for (uint32_t length = 0; records.size() >= kHeadBytes;
       records.remove_prefix(kHeadBytes + length)) {
    if (!absl::SimpleAtoi(records.substr(kKeyBytes, kHeadBytes - kKeyBytes), &length))
      return Invalid("it is damaged; delete it, or name another file");
    if (kHeadBytes + length > records.size()) break;
    text += FormatRecord(records.substr(0, kKeyBytes), records.substr(kHeadBytes, length));
  }
  return text;
}

}  // namespace

absl::Status ReplyStore::Open(const std::string& path) {
  path_ = path;
  absl::StatusOr<std::string> text = ReadFile(path);
  if (absl::IsNotFound(text.status())) text = "";
  CANVASS_RETURN_IF_ERROR(text.status());
  if (text->empty() || text->starts_with(kVersion1Header)) {
    CANVASS_ASSIGN_OR_RETURN(text,
                             Within(path, FromVersion1(text->erase(0, kVersion1Header.size()))));
    CANVASS_RETURN_IF_ERROR(WriteFile(path, *text));
  }
  if (!text->starts_with(kStoreHeader))
    return Invalid(path, " is not a file of replies that this release can read");

  int damaged = 0;
  for (const std::string_view line : absl::StrSplit(
           std::string_view(*text).substr(kStoreHeader.size()), '\n', absl::SkipEmpty())) {
    const std::vector<std::string_view> parts = absl::StrSplit(line, ' ');
    std::string reply;
    if (parts.size() == 3 && absl::Base64Unescape(parts[1], &reply) &&
        FormatRecord(parts[0], reply) == absl::StrCat(line, "\n")) {
      found_[std::string(parts[0])] = std::move(reply);
    } else {
      ++damaged;
    }
  }
  if (damaged > 0) Log(path, ": ", damaged, " damaged replies are not used");
  CANVASS_ASSIGN_OR_RETURN(file_, OpenFile(path, O_WRONLY | O_APPEND));
  return text->ends_with('\n') ? absl::OkStatus() : Append("\n");
}

std::optional<v1::AnswerResponse> ReplyStore::Find(const std::string& key) const {
  const auto found = found_.find(key);
  v1::AnswerResponse reply;
  return found != found_.end() && reply.ParseFromString(found->second) ? std::optional(reply)
                                                                       : std::nullopt;
}

absl::Status ReplyStore::Add(const std::string& key, const v1::AnswerResponse& reply) {
  return path_.empty() ? absl::OkStatus() : Append(FormatRecord(key, reply.SerializeAsString()));
}

absl::Status ReplyStore::Append(std::string_view text) {
  const std::scoped_lock lock(writing_);
  return WriteAll(file_.get(), text) ? absl::OkStatus()
                                     : absl::ErrnoToStatus(errno, "cannot write " + path_);
}

}  // namespace canvass
