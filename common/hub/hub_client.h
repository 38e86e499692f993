// The HTTP side of the Hugging Face hub.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/hub/hub_options.h"

namespace canvass {

// What the hub says of one file.
struct RemoteFile {
  std::string commit;  // 40 hexadecimal digits.
  std::string digest;  // SHA-256 for a large file, otherwise git's SHA-1 of the blob.
  int64_t size = -1;   // In bytes; -1 if the hub did not say.
};

// NOT_FOUND if the file, revision or model does not exist; PERMISSION_DENIED if the hub refuses;
// UNAVAILABLE if it cannot be reached. A hub that is busy is asked again a few times.
absl::StatusOr<RemoteFile> LookUp(const HubOptions& options, const std::string& url);

// Whether the hub itself has said that a commit lacks the file. Any other 404 may be a proxy's.
bool IsAbsentFromCommit(const absl::Status& status);

// Downloads `url` to `path`, continuing from what is already there and retrying broken transfers.
// The token is not sent on to other hosts. DATA_LOSS, with `path` removed, if the result does not
// match `file.digest`.
absl::Status Download(const HubOptions& options, const std::string& url, const RemoteFile& file,
                      const std::string& path);

}  // namespace canvass
