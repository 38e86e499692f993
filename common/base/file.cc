#include "common/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "absl/functional/function_ref.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace canvass {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDraftMark = ".canvass-draft-";

// A writer locks its draft before it writes, so one that has bytes and no lock is abandoned.
void RemoveAbandonedDrafts(const fs::path& target) {
  const std::string prefix = target.filename().string() + kDraftMark;
  std::error_code error;
  for (fs::directory_iterator entry(fs::absolute(target).parent_path(), error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(prefix)) continue;
    const Descriptor draft(open(entry->path().c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
    if (lseek(draft.get(), 0, SEEK_END) > 0 && flock(draft.get(), LOCK_EX | LOCK_NB) == 0)
      unlink(entry->path().c_str());
  }
}

// `write` returns false with errno set if it fails.
absl::Status ReplaceFile(const std::string& path, absl::FunctionRef<bool(int)> write) {
  if (IsStream(path)) {
    CANVASS_ASSIGN_OR_RETURN(const Descriptor stream, OpenFile(path, O_WRONLY | O_APPEND));
    return write(stream.get()) ? absl::OkStatus()
                               : absl::ErrnoToStatus(errno, "cannot write " + path);
  }
  const std::string target = FollowLinks(path);
  CANVASS_RETURN_IF_ERROR(MakeParents(target));
  RemoveAbandonedDrafts(target);
  // Containers that share a folder may have the same thread ids.
  const std::string draft = absl::StrCat(target, kDraftMark, std::random_device()());
  CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL));
  flock(file.get(), LOCK_EX);
  CopyPermissions(target, file.get());
  if (write(file.get()) && std::rename(draft.c_str(), target.c_str()) == 0) return absl::OkStatus();
  absl::Status error = absl::ErrnoToStatus(errno, "cannot write " + path);
  unlink(draft.c_str());
  return error;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<Descriptor> OpenFile(const std::string& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open " + path);
  return Descriptor(fd);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
  return ReadAll(file.get(), path);
}

absl::StatusOr<std::string> ReadAll(int fd, const std::string& name) {
  std::string contents;
  std::array<char, 65536> buffer{};
  while (true) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count == 0) return contents;
    if (count > 0) {
      contents.append(buffer.data(), count);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot read " + name);
    }
  }
}

bool ReadBlocks(int fd, absl::FunctionRef<void(std::string_view)> take, off_t bytes, off_t stride) {
  std::vector<char> block(bytes);
  for (off_t at = 0;; at += stride) {
    const ssize_t count = pread(fd, block.data(), block.size(), at);
    if (count <= 0) return count == 0;
    take({block.data(), static_cast<size_t>(count)});
  }
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

absl::Status Print(std::string_view text) {
  return WriteAll(STDOUT_FILENO, text)
             ? absl::OkStatus()
             : absl::ErrnoToStatus(errno, "cannot write to standard output");
}

bool IsStream(const std::string& path) {
  struct stat file{}, output{};
  if (stat(path.c_str(), &file) != 0) return false;
  return !S_ISREG(file.st_mode) || (fstat(STDOUT_FILENO, &output) == 0 &&
                                    file.st_dev == output.st_dev && file.st_ino == output.st_ino);
}

std::string FollowLinks(const std::string& path) {
  constexpr int kMaxLinks = 40;
  fs::path at = path;
  std::error_code error;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(at, error); ++i)
    at = at.parent_path() / fs::read_symlink(at, error);
  return at;
}

void CopyPermissions(const std::string& path, int fd) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return;
  // Anyone may keep a group of their own, but only root another's ownership.
  const bool same_group =
      fchown(fd, file.st_uid, file.st_gid) == 0 || fchown(fd, -1, file.st_gid) == 0;
  fchmod(fd, file.st_mode & (same_group ? 0777 : 0707));
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  return ReplaceFile(path, [&](int fd) {
    return WriteAll(fd, contents) &&
           (fdatasync(fd) == 0 || errno == EINVAL);  // A stream has no disk.
  });
}

absl::Status WriteDisposableFile(const std::string& path,
                                 std::span<const std::string_view> pieces) {
  return ReplaceFile(path, [&](int fd) {
    return std::ranges::all_of(pieces, [&](std::string_view piece) { return WriteAll(fd, piece); });
  });
}

std::string PartialPath(const std::string& path) { return FollowLinks(path) + ".partial"; }

bool MayReplace(const std::string& path, bool whole) {
  struct stat file{};
  return whole || stat(path.c_str(), &file) != 0 || file.st_size == 0 || IsStream(path);
}

absl::Status WriteResult(const std::string& path, std::string_view contents, bool whole) {
  if (MayReplace(path, whole)) return WriteFile(path, contents);
  CANVASS_RETURN_IF_ERROR(WriteFile(PartialPath(path), contents));
  Log(path, " is kept as it was, and this run's result is in ", PartialPath(path));
  return absl::OkStatus();
}

std::string CacheFolder(std::string_view name) {
  for (const auto& [variable, rest] :
       {std::pair{"XDG_CACHE_HOME", ""}, std::pair{"HOME", "/.cache"}}) {
    if (const char* base = std::getenv(variable); base != nullptr && *base != '\0') {
      return absl::StrCat(base, rest, "/canvass/", name);
    }
  }
  return "";
}

absl::Status MakeParents(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  return absl::ErrnoToStatus(error.value(), "cannot create " + folder.string());
}

}  // namespace canvass
