// A batch's output file, which a later run can continue.
#pragma once

#include <map>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/time.h"

namespace canvass {

// Rows go to PATH.partial, which takes the place of PATH at the end. Meanwhile PATH.resume says how
// much of it is whole and what it was made from.
class BatchOutput {
 public:
  static constexpr int kFormatVersion = 3;

  // What the results depend on, by a name for messages.
  using Sources = std::map<std::string, std::string>;
  // Rewrites the sources in a note of an earlier format version as this one would have them.
  using Upgrade = absl::FunctionRef<void(int version, Sources&)>;

  // An empty path is standard output, which cannot be resumed. An unfinished file with other
  // sources is moved aside, not overwritten.
  static absl::StatusOr<BatchOutput> Open(const std::string& path, Sources sources, Upgrade upgrade,
                                          std::string_view header);

  // Those of earlier runs included.
  int64_t rows() const { return rows_; }
  int64_t failed_rows() const { return failed_rows_; }
  bool resumable() const { return !note_path_.empty(); }

  // Saves about once a second.
  absl::Status Add(std::string_view text, bool failed);
  absl::Status Save();
  absl::Status Finish();

 private:
  BatchOutput() = default;
  absl::Status Lock();
  absl::Status Resume(const Json& note, Upgrade upgrade);
  absl::Status Write(std::string_view text);

  std::string destination_;
  std::string path_;  // Of the file that is being written.
  std::string note_path_;
  Sources sources_;
  Descriptor file_;
  int64_t rows_ = 0;
  int64_t failed_rows_ = 0;
  int64_t bytes_ = 0;
  absl::crc32c_t checksum_{0};
  Clock::time_point next_save_;
};

}  // namespace canvass
