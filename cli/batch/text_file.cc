#include "cli/batch/text_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <filesystem>

#include "absl/strings/match.h"
#include "common/digest.h"
#include "common/log.h"
#include "common/quote.h"
#include "common/settings.h"
#include "common/status.h"

namespace canvass {
namespace {

using namespace std::string_view_literals;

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

// The encoding that a file's first bytes show; empty if they show none.
absl::StatusOr<std::string> EncodingOfStart(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("\xd0\xcf\x11\xe0"))
    return Invalid("it is a workbook or an archive; save it as CSV");
  if (start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd"))
    return Invalid("it is compressed; unpack it, or pipe its text in as -");
  if (start.starts_with("\xef\xbb\xbf")) return "UTF-8";
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\xff\xfe") || (start.size() > 1 && start[0] != 0 && start[1] == 0))
    return "UTF-16LE";
  if (start.starts_with("\xfe\xff") || (start.size() > 1 && start[0] == 0 && start[1] != 0))
    return "UTF-16BE";
  return "";
}

// Counts lines, and characters beyond ASCII that do and do not have the form of UTF-8.
struct Census {
  int64_t line_feeds = 0;
  int64_t returns = 0;
  int64_t well_formed = 0;
  int64_t ill_formed = 0;
  int awaited = 0;

  void Add(unsigned char byte) {
    line_feeds += byte == '\n' ? 1 : 0;
    returns += byte == '\r' ? 1 : 0;
    if (awaited > 0 && (byte & 0xc0) == 0x80) {
      well_formed += --awaited == 0 ? 1 : 0;
      return;
    }
    ill_formed += awaited > 0 ? 1 : 0;
    awaited = byte >= 0xc2 && byte <= 0xf4 ? std::countl_one(byte) - 1 : 0;
    ill_formed += byte >= 0x80 && awaited == 0 ? 1 : 0;
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<TextFile>> TextFile::Open(const std::string& path,
                                                         const std::string& encoding) {
  std::unique_ptr<TextFile> file(new TextFile);
  file->name_ = path == "-" ? "standard input" : path;
  CANVASS_ASSIGN_OR_RETURN(file->file_, OpenSeekable(path, file->name_));
  CANVASS_ASSIGN_OR_RETURN(const std::string seen, file->Survey(file->file_.get()));
  if (encoding.empty() && seen == "WINDOWS-1252")
    Log(file->name_, " is not UTF-8; reading it as Windows-1252 (see --encoding)");
  const std::string& from = encoding.empty() ? seen : encoding;
  iconv_t converter = iconv_open("UTF-8", from.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return Invalid("the encoding ", Quoted(from), " is not known");
  file->converter_ = converter;
  file->unit_bytes_ = absl::StartsWithIgnoreCase(from, "UTF-16") ? 2 : 1;
  return file;
}

TextFile::~TextFile() {
  if (converter_ != nullptr) iconv_close(converter_);
}

// Returns the encoding that the bytes suggest.
absl::StatusOr<std::string> TextFile::Survey(int fd) {
  CANVASS_ASSIGN_OR_RETURN(std::string block, ReadBlock(fd, name_));
  const absl::StatusOr<std::string> shown = EncodingOfStart(block);
  if (!shown.ok()) return Within(name_, shown.status());
  Digest digest(Digest::Kind::kSha256);
  Census census;
  while (!block.empty()) {
    digest.Add(block);
    for (const char byte : block) census.Add(byte);
    CANVASS_ASSIGN_OR_RETURN(block, ReadBlock(fd, name_));
  }
  lseek(fd, 0, SEEK_SET);
  digest_ = digest.Finish();
  num_lines_ = std::max(census.line_feeds, census.returns);
  census.Add(' ');
  ascii_ = census.well_formed + census.ill_formed == 0;
  if (!shown->empty()) return *shown;
  // With a few bad bytes among good ones, it is UTF-8 and their rows are bad.
  return census.ill_formed > 4 * census.well_formed ? "WINDOWS-1252" : "UTF-8";
}

// Decodes the next block. False at the end.
bool TextFile::Fill() {
  const absl::StatusOr<std::string> block = ReadBlock(file_.get(), name_);
  status_.Update(block.status());
  if (!block.ok() || (block->empty() && undecoded_.empty())) return false;
  undecoded_ += *block;
  decoded_.resize(4 * undecoded_.size());
  char* in = undecoded_.data();
  char* out = decoded_.data();
  size_t in_left = undecoded_.size();
  size_t out_left = decoded_.size();
  while (in_left > 0 &&
         iconv(converter_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1)) {
    if (errno == E2BIG || out_left == 0 || (errno == EINVAL && !block->empty()))
      break;  // Until the next block.
    const size_t skipped = std::min(in_left, unit_bytes_);
    in += skipped;
    in_left -= skipped;
    *out++ = '\xff';
    --out_left;
  }
  undecoded_.erase(0, undecoded_.size() - in_left);
  decoded_.resize(decoded_.size() - out_left);
  next_ = 0;
  return true;
}

std::optional<Line> TextFile::Next() {
  Line line;
  if (!ahead_.empty()) {
    line = std::move(ahead_.front());
    ahead_.pop_front();
    return line;
  }
  bool ended = false;
  while (!ended && (next_ < decoded_.size() || Fill())) {
    if (decoded_.empty()) continue;
    if (std::exchange(after_return_, false) && decoded_[next_] == '\n') ++next_;
    const size_t end = std::min(decoded_.find_first_of("\r\n", next_), decoded_.size());
    line.too_long = line.too_long || line.text.size() + (end - next_) > kMaxRequestBytes;
    if (!line.too_long) line.text.append(decoded_, next_, end - next_);
    ended = end < decoded_.size();
    after_return_ = ended && decoded_[end] == '\r';
    next_ = ended ? end + 1 : end;
  }
  // Files that were joined have byte order marks in the middle, and DOS ended files with Ctrl-Z.
  if (line.text.starts_with("\xef\xbb\xbf")) line.text.erase(0, 3);
  if (!ended && line.text.ends_with('\x1a')) line.text.pop_back();
  if (!ended && line.text.empty()) return std::nullopt;
  line.number = ++number_;
  return line;
}

}  // namespace canvass
