#include "cli/labelled/reply_store.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/str_format.h"
#include "common/status.h"

namespace canvass {
namespace {

// After this line, each record is its key, its length in decimal, and a serialised reply.
constexpr std::string_view kStoreHeader = "canvass-replies 1\n";
constexpr size_t kKeyBytes = 64;
constexpr size_t kLengthBytes = 10;

}  // namespace

absl::Status ReplyStore::Open(const std::string& path) {
  path_ = path;
  CANVASS_RETURN_IF_ERROR(MakeParents(path));
  CANVASS_ASSIGN_OR_RETURN(file_, OpenFile(path, O_RDWR | O_CREAT | O_APPEND));
  CANVASS_ASSIGN_OR_RETURN(const std::string bytes, ReadAll(file_.get(), path));
  if (bytes.empty())
    return WriteAll(file_.get(), kStoreHeader) ? absl::OkStatus()
                                               : absl::ErrnoToStatus(errno, "cannot write " + path);
  if (!bytes.starts_with(kStoreHeader))
    return Invalid(path, " is not a file of replies that this release can read");
  size_t at = kStoreHeader.size();
  for (uint32_t length = 0; at + kKeyBytes + kLengthBytes <= bytes.size();
       at += kKeyBytes + kLengthBytes + length) {
    const size_t body = at + kKeyBytes + kLengthBytes;
    if (!absl::SimpleAtoi(bytes.substr(at + kKeyBytes, kLengthBytes), &length) ||
        body + length > bytes.size())
      break;
    found_[bytes.substr(at, kKeyBytes)] = bytes.substr(body, length);
  }
  return ftruncate(file_.get(), static_cast<off_t>(at)) == 0
             ? absl::OkStatus()
             : absl::ErrnoToStatus(errno, "cannot write " + path);
}

std::optional<v1::AnswerResponse> ReplyStore::Find(const std::string& key) const {
  const auto found = found_.find(key);
  v1::AnswerResponse reply;
  return found != found_.end() && reply.ParseFromString(found->second) ? std::optional(reply)
                                                                       : std::nullopt;
}

absl::Status ReplyStore::Add(const std::string& key, const v1::AnswerResponse& reply) {
  if (path_.empty()) return absl::OkStatus();
  const std::string body = reply.SerializeAsString();
  const std::scoped_lock lock(writing_);
  if (WriteAll(file_.get(), absl::StrFormat("%s%010d%s", key, body.size(), body)))
    return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path_);
}

}  // namespace canvass
