#include "common/base/watched_file.h"

#include <filesystem>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {

absl::Status WatchedFile::ApplySeen() {
  applied_ = seen_;
  const absl::Status status = Within(path_, apply_(seen_.value_or("")));
  failed_ = !seen_.ok() || !status.ok();
  return seen_.ok() ? status : seen_.status();
}

absl::Status WatchedFile::Load() {
  if (path_.empty()) return absl::OkStatus();
  seen_ = ReadFile(path_);
  absl::Status status = ApplySeen();
  // A pipe can be read only once.
  if (std::error_code error; !std::filesystem::is_regular_file(path_, error)) path_.clear();
  return status;
}

void WatchedFile::Poll() {
  if (path_.empty()) return;
  const absl::StatusOr<std::string> before = std::exchange(seen_, ReadFile(path_));
  if (seen_ != before || seen_ == applied_) return;
  if (const absl::Status status = ApplySeen(); status.ok()) {
    Log("reloaded ", path_);
  } else {
    Log(status.message(), "; ", after_failure_);
  }
}

}  // namespace canvass
