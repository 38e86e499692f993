#include "common/net/frame_socket.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>
#include <array>
#include <filesystem>
#include "absl/strings/str_cat.h"
#include "common/config/settings.h"

namespace canvass {

absl::StatusOr<SocketPair> SocketPair::Make() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return absl::ErrnoToStatus(errno, "cannot create a socket");
  return SocketPair{Descriptor(ends[0]), Descriptor(ends[1])};
}

absl::StatusOr<int> SpawnSibling(const std::string& name, std::vector<std::string> arguments,
                                 std::initializer_list<int> sockets) {
  std::string path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  std::vector<char*> argv = {path.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int kept : sockets) posix_spawn_file_actions_adddup2(&actions, kept, kept);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  return absl::InternalError(absl::StrCat("cannot run ", path, ": ", std::strerror(error)));
}

bool FrameSocket::Write(std::string_view message) {
  const auto size = static_cast<uint32_t>(message.size());
  return WriteAll(
      socket_.get(),
      absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), sizeof(size)), message));
}

bool FrameSocket::Receive(void* bytes, size_t size) {
  for (size_t received = 0; received < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        recv(socket_.get(), static_cast<char*>(bytes) + received, size - received, 0));
    if (count <= 0) return false;
    received += count;
  }
  return true;
}

std::optional<std::string> FrameSocket::Read() {
  uint32_t size = 0;
  if (!Receive(&size, sizeof(size)) || size > kMaxWorkerMessageBytes) return std::nullopt;
  std::string message(size, '\0');
  if (!Receive(message.data(), size)) return std::nullopt;
  return message;
}

bool FrameSocket::HungUp() const {
  pollfd state{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

}  // namespace canvass
