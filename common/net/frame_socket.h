// Whole messages over a Unix socket.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/file.h"

namespace canvass {

// Where a worker at this address takes DirectRequests; empty if the address is not of a socket
// file.
std::string DirectSocketPath(std::string_view address);

class FrameSocket {
 public:
  // Asked every few milliseconds of waiting. Once it is true, the wait fails.
  using GiveUp = std::function<bool()>;

  explicit FrameSocket(Descriptor socket) : socket_(std::move(socket)) {}
  // Neither blocks. Listen() replaces any socket file at `path`, and gives -1 on failure.
  static std::optional<FrameSocket> Connect(const std::string& path);
  static Descriptor Listen(const std::string& path);

  // After a failure of either, the socket is of no more use.
  bool Write(std::string_view message, const GiveUp& give_up);
  std::optional<std::string> Read(const GiveUp& give_up);

  bool HungUp() const;

 private:
  bool Wait(short event, const GiveUp& give_up) const;
  bool Receive(char* bytes, size_t size, const GiveUp& give_up);

  Descriptor socket_;
};

}  // namespace canvass
