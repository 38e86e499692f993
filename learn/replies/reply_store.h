// Keeps replies in a file, so that a later run need not ask for them again.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "canvass/v1/canvass.pb.h"
#include "common/base/file.h"

namespace canvass {

// Thread-safe. Until it is opened it keeps nothing.
class ReplyStore {
 public:
  // Creates the file if need be, and rewrites one of version 1. A damaged record is passed over.
  absl::Status Open(const std::string& path);

  // A key is a SHA-256 digest in hexadecimal.
  std::optional<v1::AnswerResponse> Find(const std::string& key) const;
  absl::Status Add(const std::string& key, const v1::AnswerResponse& reply);

 private:
  absl::Status Append(std::string_view text);

  std::string path_;
  Descriptor file_;
  std::map<std::string, std::string> found_;  // As of Open().
  std::mutex writing_;
};

}  // namespace canvass
