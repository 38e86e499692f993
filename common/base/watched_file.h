// A settings file that takes effect again whenever it changes.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace canvass {

class WatchedFile {
 public:
  // Takes the file's contents into use, or fails and changes nothing.
  using Apply = std::function<absl::Status(const std::string&)>;

  // An empty path stands for no file.
  WatchedFile(std::string path, Apply apply) : path_(std::move(path)), apply_(std::move(apply)) {}

  // The first reading. Errors name the file.
  absl::Status Load();
  // Applies a change, or logs why it cannot be.
  void Poll();

 private:
  absl::Status ApplySeen() const;

  std::string path_;
  Apply apply_;
  absl::StatusOr<std::string> seen_;
};

}  // namespace canvass
