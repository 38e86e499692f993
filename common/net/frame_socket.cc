#include "common/net/frame_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "common/settings.h"

namespace canvass {
namespace {

// A new socket, once `join` has bound or connected it to `path`; or -1.
Descriptor JoinSocket(const std::string& path, int (*join)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) return Descriptor();
  path.copy(address.sun_path, path.size());
  Descriptor joined(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return join(joined.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0
             ? std::move(joined)
             : Descriptor();
}

}  // namespace

std::string DirectSocketPath(std::string_view address) {
  constexpr std::string_view kScheme = "unix:";
  return address.starts_with(kScheme) ? absl::StrCat(address.substr(kScheme.size()), ".run") : "";
}

std::optional<FrameSocket> FrameSocket::Connect(const std::string& path) {
  Descriptor connected = JoinSocket(path, connect);
  if (connected.get() < 0) return std::nullopt;
  return FrameSocket(std::move(connected));
}

Descriptor FrameSocket::Listen(const std::string& path) {
  if (struct stat file{}; lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode))
    unlink(path.c_str());
  Descriptor bound = JoinSocket(path, bind);
  return listen(bound.get(), SOMAXCONN) == 0 ? std::move(bound) : Descriptor();
}

bool FrameSocket::Wait(short event, const GiveUp& give_up) const {
  pollfd waited{.fd = socket_.get(), .events = event};
  while (poll(&waited, 1, 25) <= 0) {
    if (give_up()) return false;
  }
  return true;
}

bool FrameSocket::Write(std::string_view message, const GiveUp& give_up) {
  const auto size = static_cast<uint32_t>(message.size());
  const std::string frame =
      absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), sizeof(size)), message);
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t count =
        send(socket_.get(), &frame[sent], frame.size() - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && (errno != EAGAIN || !Wait(POLLOUT, give_up))) return false;
    if (count > 0) sent += count;
  }
  return true;
}

bool FrameSocket::Receive(char* bytes, size_t size, const GiveUp& give_up) {
  for (size_t received = 0; received < size;) {
    const ssize_t count = recv(socket_.get(), bytes + received, size - received, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && (errno != EAGAIN || !Wait(POLLIN, give_up)))) return false;
    if (count > 0) received += count;
  }
  return true;
}

std::optional<std::string> FrameSocket::Read(const GiveUp& give_up) {
  uint32_t size = 0;
  if (!Receive(reinterpret_cast<char*>(&size), sizeof(size), give_up) ||
      size > kMaxWorkerMessageBytes)
    return std::nullopt;
  std::string message(size, '\0');
  if (!Receive(message.data(), size, give_up)) return std::nullopt;
  return message;
}

bool FrameSocket::HungUp() const {
  pollfd state{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

}  // namespace canvass
