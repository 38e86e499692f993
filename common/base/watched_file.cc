#include "common/base/watched_file.h"

#include <filesystem>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {

absl::Status WatchedFile::ApplySeen() const {
  CANVASS_RETURN_IF_ERROR(seen_.status());
  return Within(path_, apply_(*seen_));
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
  absl::StatusOr<std::string> contents = ReadFile(path_);
  if (contents == seen_) return;
  seen_ = std::move(contents);
  if (const absl::Status status = ApplySeen(); status.ok()) {
    Log("reloaded ", path_);
  } else {
    Log(status.message(), "; its earlier contents still apply");
  }
}

}  // namespace canvass
