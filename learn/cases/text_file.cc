#include "learn/cases/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "common/base/digest.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/config/settings.h"

namespace canvass {
namespace {

constexpr size_t kBlockBytes = 64 << 10;

// Empty at the end.
absl::StatusOr<std::string> ReadBlock(int fd, const std::string& name) {
  std::string block(kBlockBytes, '\0');
  const ssize_t size = read(fd, block.data(), block.size());
  if (size < 0) return absl::ErrnoToStatus(errno, "cannot read " + name);
  block.resize(size);
  return block;
}

absl::StatusOr<Descriptor> OpenSeekable(const std::string& path, const std::string& name) {
  CANVASS_ASSIGN_OR_RETURN(Descriptor source,
                           path == "-" ? Descriptor(dup(STDIN_FILENO)) : OpenFile(path, O_RDONLY));
  if (lseek(source.get(), 0, SEEK_CUR) == 0) return source;
  std::string scratch = std::filesystem::temp_directory_path() / "canvass-XXXXXX";
  Descriptor copy(mkostemp(scratch.data(), O_CLOEXEC));
  if (copy.get() < 0) return absl::ErrnoToStatus(errno, "cannot create " + scratch);
  unlink(scratch.c_str());
  while (true) {
    CANVASS_ASSIGN_OR_RETURN(const std::string block, ReadBlock(source.get(), name));
    if (block.empty()) break;
    if (!WriteAll(copy.get(), block)) return absl::ErrnoToStatus(errno, "cannot write " + scratch);
  }
  lseek(copy.get(), 0, SEEK_SET);
  return copy;
}

absl::Status CheckKindOfFile(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("\xd0\xcf\x11\xe0"))
    return Invalid("it is a workbook or an archive; save it as CSV");
  if (start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd"))
    return Invalid("it is compressed; unpack it, or pipe its text in as -");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<TextFile>> TextFile::Open(const std::string& path,
                                                         const std::string& encoding) {
  std::unique_ptr<TextFile> file(new TextFile);
  file->name_ = path == "-" ? "standard input" : path;
  file->encoding_ = encoding.empty() ? "UTF-8" : encoding;
  iconv_t converter = iconv_open("UTF-8", file->encoding_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return Invalid("the encoding ", Quoted(encoding), " is not known");
  file->converter_ = converter;
  CANVASS_ASSIGN_OR_RETURN(file->file_, OpenSeekable(path, file->name_));
  CANVASS_RETURN_IF_ERROR(file->Survey());
  return file;
}

TextFile::~TextFile() {
  if (converter_ != nullptr) iconv_close(converter_);
}

absl::Status TextFile::Survey() {
  Digest digest(Digest::Kind::kSha256);
  for (bool more = true; more;) {
    CANVASS_ASSIGN_OR_RETURN(const std::string block, ReadBlock(file_.get(), name_));
    if (checksums_.empty()) CANVASS_RETURN_IF_ERROR(Within(name_, CheckKindOfFile(block)));
    digest.Add(block);
    checksums_.push_back(absl::ComputeCrc32c(block));
    more = !block.empty();
  }
  digest_ = digest.Finish();
  lseek(file_.get(), 0, SEEK_SET);
  while (const std::optional<Line> line = Next()) {
    ++num_lines_;
    ascii_ = ascii_ && std::ranges::all_of(line->text, absl::ascii_isascii);
  }
  lseek(file_.get(), 0, SEEK_SET);
  iconv(converter_, nullptr, nullptr, nullptr, nullptr);
  cursor_ = {};
  return status_;
}

// Replaces the decoded text with the next block's.
absl::Status TextFile::Decode() {
  if (cursor_.stuck) {
    return Invalid(name_, ", line ", cursor_.lines + 1, ": it is not text in ", encoding_,
                   "; save it as UTF-8, or name its encoding with --encoding, such as "
                   "windows-1252, utf-16 or gbk");
  }
  CANVASS_ASSIGN_OR_RETURN(const std::string block, ReadBlock(file_.get(), name_));
  if (absl::ComputeCrc32c(block) != checksums_[cursor_.blocks++])
    return absl::FailedPreconditionError(name_ + " changed while it was being read");
  cursor_.undecoded += block;
  // No encoding gives more than three characters, of four bytes each, for one byte.
  cursor_.decoded.resize(12 * cursor_.undecoded.size());
  char* in = cursor_.undecoded.data();
  char* out = cursor_.decoded.data();
  size_t in_left = cursor_.undecoded.size();
  size_t out_left = cursor_.decoded.size();
  const bool whole = iconv(converter_, &in, &in_left, &out, &out_left) != static_cast<size_t>(-1);
  cursor_.stuck = !whole && (errno != EINVAL || block.empty());  // EINVAL is a split character.
  cursor_.undecoded.erase(0, cursor_.undecoded.size() - in_left);
  cursor_.decoded.resize(cursor_.decoded.size() - out_left);
  // No text has a zero byte, but UTF-16 that is read as UTF-8 is full of them.
  if (const size_t zero = cursor_.decoded.find('\0'); zero != std::string::npos) {
    cursor_.decoded.resize(zero);
    cursor_.stuck = true;
  }
  cursor_.next = 0;
  return absl::OkStatus();
}

std::optional<Line> TextFile::Next() {
  Line line;
  if (!status_.ok()) return std::nullopt;
  if (!ahead_.empty()) {
    line = std::move(ahead_.front());
    ahead_.pop_front();
    return line;
  }
  const std::string& text = cursor_.decoded;
  size_t& next = cursor_.next;
  bool ended = false;
  while (!ended && (next < text.size() || cursor_.stuck || cursor_.blocks < checksums_.size())) {
    if (next == text.size()) {
      if (status_ = Decode(); !status_.ok()) return std::nullopt;
      continue;
    }
    if (std::exchange(cursor_.after_return, false) && text[next] == '\n') ++next;
    const size_t end = std::min(text.find_first_of("\r\n", next), text.size());
    line.too_long = line.too_long || line.text.size() + (end - next) > kMaxRequestBytes;
    if (!line.too_long) line.text.append(text, next, end - next);
    ended = end < text.size();
    cursor_.after_return = ended && text[end] == '\r';
    next = ended ? end + 1 : end;
  }
  // Files that were joined have byte order marks in the middle, and DOS ended files with Ctrl-Z.
  if (line.text.starts_with("\xef\xbb\xbf")) line.text.erase(0, 3);
  if (!ended && line.text.ends_with('\x1a')) line.text.pop_back();
  if (!ended && line.text.empty()) return std::nullopt;
  line.number = ++cursor_.lines;
  return line;
}

}  // namespace canvass
