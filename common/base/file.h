// Small files, and file descriptors that close themselves.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace canvass {

// Owns a file descriptor. A negative one stands for none.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  // The caller then owns it.
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// open(2), closed on exec. Errors name the path; a missing file is NOT_FOUND.
absl::StatusOr<Descriptor> OpenFile(const std::string& path, int flags);

// Reads to the end. Errors call the source `name`.
absl::StatusOr<std::string> ReadAll(int fd, const std::string& name);

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Gives `take` up to `bytes` from every multiple of `stride`. Returns false with errno set.
bool ReadBlocks(int fd, absl::FunctionRef<void(std::string_view)> take, off_t bytes = 1 << 20,
                off_t stride = 1 << 20);

// Writes all of `bytes`, or returns false with errno set.
bool WriteAll(int fd, std::string_view bytes);

// Writes to standard output at once.
absl::Status Print(std::string_view text);

// Whether `path` is a device, a pipe or the file behind standard output, and so must be written to
// rather than replaced.
bool IsStream(const std::string& path);

// The file that symbolic links at `path` lead to, whether or not it exists.
std::string FollowLinks(const std::string& path);

// Gives an open file the mode of the one at `path`, if there is one, and its owner where allowed.
void CopyPermissions(const std::string& path, int fd);

// Replaces the file in one step, creating its folders if need be. It keeps its permissions, and a
// link to it stays a link. What a killed writer of the same file has left behind is removed.
absl::Status WriteFile(const std::string& path, std::string_view contents);

// The same, from pieces, for a file that a crash may damage: it does not wait for the disk.
absl::Status WriteDisposableFile(const std::string& path, std::span<const std::string_view> pieces);

// Where work for `path` is kept while it is not whole.
std::string PartialPath(const std::string& path);

// Whether work may be put at `path`. Work in which some rows failed replaces nothing.
bool MayReplace(const std::string& path, bool whole);

// Writes to `path`, or else to its partial path, with a line in the log.
absl::Status WriteResult(const std::string& path, std::string_view contents, bool whole);

// `name` under the user's cache folder for Canvass. Empty if there is no home folder.
std::string CacheFolder(std::string_view name);

// Creates the folders that `path` lies in.
absl::Status MakeParents(const std::string& path);

}  // namespace canvass
