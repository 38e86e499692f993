// A settings file that takes effect again whenever it changes.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace canvass {

// Only failed() is thread-safe.
class WatchedFile {
 public:
  // Takes the file's contents into use. A file that cannot be read is given as an empty text.
  using Apply = std::function<absl::Status(const std::string&)>;

  // `after_failure` tells the log what holds once `apply` has failed.
  // An empty path stands for no file.
  WatchedFile(std::string path, Apply apply,
              const char* after_failure = "its earlier contents still apply")
      : path_(std::move(path)), apply_(std::move(apply)), after_failure_(after_failure) {}

  // The first reading. Errors name the file.
  absl::Status Load();
  // Applies a change once two calls in a row have seen it, since a file may be half written.
  void Poll();

  // Whether the present contents are at fault.
  bool failed() const { return failed_; }

 private:
  absl::Status ApplySeen();

  std::string path_;
  Apply apply_;
  const char* after_failure_;
  absl::StatusOr<std::string> seen_, applied_;
  std::atomic<bool> failed_ = false;
};

}  // namespace canvass
