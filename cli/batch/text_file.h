// A text file in any common encoding, read a line at a time as UTF-8.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/file.h"

namespace canvass {

struct Line {
  int64_t number = 0;
  std::string text;       // Without its ending. What could not be decoded is not valid UTF-8.
  bool too_long = false;  // Over kMaxRequestBytes, and cut short.
};

class TextFile {
 public:
  // Reads the file through once. "-" is standard input; a pipe is copied to a temporary file. If
  // `encoding` is empty it is UTF-8, UTF-16 or Windows-1252, going by the bytes.
  static absl::StatusOr<std::unique_ptr<TextFile>> Open(const std::string& path,
                                                        const std::string& encoding);
  ~TextFile();

  // Lines end in LF, CR LF or CR. Nothing at the end of the file, or if it cannot be read.
  std::optional<Line> Next();
  // Makes `line` the next one again.
  void PutBack(Line line) { ahead_.push_front(std::move(line)); }
  const absl::Status& status() const { return status_; }

  const std::string& name() const { return name_; }
  const std::string& digest() const { return digest_; }
  int64_t num_lines() const { return num_lines_; }
  bool ascii() const { return ascii_; }

 private:
  TextFile() = default;
  absl::StatusOr<std::string> Survey(int fd);
  bool Fill();

  std::string name_;
  Descriptor file_;
  void* converter_ = nullptr;  // An iconv_t.
  size_t unit_bytes_ = 1;
  std::string digest_;
  int64_t num_lines_ = 0;
  bool ascii_ = true;

  std::string undecoded_;
  std::string decoded_;
  size_t next_ = 0;  // In `decoded_`.
  bool after_return_ = false;
  int64_t number_ = 0;
  std::deque<Line> ahead_;
  absl::Status status_;
};

}  // namespace canvass
