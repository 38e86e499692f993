#include "worker/service/watched_weights.h"

#include <unistd.h>

#include "common/base/log.h"

namespace canvass {

void FileStamps::Add(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    if (struct stat stamp{}; stat(path.c_str(), &stamp) == 0) stamps_.emplace_back(path, stamp);
  }
}

absl::Status FileStamps::Check(bool replaced_too) const {
  for (const auto& [path, then] : stamps_) {
    struct stat now{};
    const bool same_file = stat(path.c_str(), &now) == 0 && now.st_ino == then.st_ino;
    const bool written = now.st_size != then.st_size || now.st_mtim.tv_sec != then.st_mtim.tv_sec ||
                         now.st_mtim.tv_nsec != then.st_mtim.tv_nsec;
    if (same_file ? written : replaced_too)
      return absl::FailedPreconditionError(path + " has changed since the worker read it");
  }
  return absl::OkStatus();
}

absl::StatusOr<PassOutput> WatchedWeights::Run(const Pass& pass) {
  absl::StatusOr<PassOutput> output = model_->Run(pass);
  const absl::Status unchanged = stamps_.Check(/*replaced_too=*/false);
  if (unchanged.ok()) return output;
  Log("error: ", unchanged.message());
  _exit(1);
}

}  // namespace canvass
