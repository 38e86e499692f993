#include "common/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "common/status.h"

namespace canvass {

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

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  CANVASS_RETURN_IF_ERROR(MakeParents(path));
  const std::string draft = absl::StrCat(path, ".", gettid(), ".tmp");
  CANVASS_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC));
  if (WriteAll(file.get(), contents) && fdatasync(file.get()) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = absl::ErrnoToStatus(errno, "cannot write " + path);
  unlink(draft.c_str());
  return error;
}

absl::Status MakeParents(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  return absl::ErrnoToStatus(error.value(), "cannot create " + folder.string());
}

}  // namespace canvass
