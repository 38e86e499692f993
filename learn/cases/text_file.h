// A text file, read a line at a time as UTF-8.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/status/statusor.h"
#include "common/base/file.h"

namespace canvass {

struct Line {
  int64_t number = 0;
  std::string text;       // Without its ending.
  bool too_long = false;  // Over kMaxRequestBytes, and cut short.
};

class TextFile {
 public:
  // Reads the file through once, so that bytes which are not text are refused before any work is
  // done. "-" is standard input; a pipe is copied to a temporary file. An empty `encoding` is
  // UTF-8.
  static absl::StatusOr<std::unique_ptr<TextFile>> Open(const std::string& path,
                                                        const std::string& encoding);
  ~TextFile();

  // Lines end in LF, CR LF or CR. Nothing at the end of the file, or once status() is an error.
  std::optional<Line> Next();
  // Makes `line` the next one again.
  void PutBack(Line line) { ahead_.push_front(std::move(line)); }
  // An error if the file cannot be read, or is no longer what Open() saw.
  const absl::Status& status() const { return status_; }

  const std::string& name() const { return name_; }
  const std::string& digest() const { return digest_; }
  int64_t num_lines() const { return num_lines_; }
  bool ascii() const { return ascii_; }

 private:
  // How far one reading of the file has come.
  struct Cursor {
    size_t blocks = 0;
    std::string undecoded;
    std::string decoded;
    size_t next = 0;     // In `decoded`.
    bool stuck = false;  // Whether `undecoded` starts with bytes that are not text.
    bool after_return = false;
    int64_t lines = 0;
  };

  TextFile() = default;
  absl::Status Survey();
  absl::Status Decode();

  std::string name_;
  std::string encoding_;
  Descriptor file_;
  void* converter_ = nullptr;  // An iconv_t.
  std::string digest_;
  std::vector<absl::crc32c_t> checksums_;  // Of each block, and of the empty one at the end.
  int64_t num_lines_ = 0;
  bool ascii_ = true;

  Cursor cursor_;
  std::deque<Line> ahead_;
  absl::Status status_;
};

}  // namespace canvass
