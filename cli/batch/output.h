// A batch's output file, which a later run can continue.
#pragma once

#include <map>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/status/statusor.h"
#include "common/file.h"
#include "common/time.h"

namespace canvass {

// While it is unfinished, PATH.resume says how much of it is whole and what it was made from.
class BatchOutput {
 public:
  static constexpr int kFormatVersion = 2;

  // What the results depend on, by a name for messages.
  using Sources = std::map<std::string, std::string>;

  // An empty path is standard output, which cannot be resumed. An unfinished file with other
  // sources is moved aside, not overwritten.
  // `in_version_1` is what a note of that version must have in place of `sources`.
  static absl::StatusOr<BatchOutput> Open(const std::string& path, Sources sources,
                                          const Sources& in_version_1, std::string_view header);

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
  absl::Status Resume(const std::string& note, const Sources& in_version_1);
  absl::Status Write(std::string_view text);

  std::string path_;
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
