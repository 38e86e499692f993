// Child processes, and whole messages between two processes of one worker.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "common/base/file.h"

namespace canvass {

struct SocketPair {
  static absl::StatusOr<SocketPair> Make();

  Descriptor ours, theirs;
};

// Runs the program `name` that lies beside this one, and keeps `sockets` open in it.
absl::StatusOr<int> SpawnSibling(const std::string& name, std::vector<std::string> arguments,
                                 std::initializer_list<int> sockets);

class FrameSocket {
 public:
  explicit FrameSocket(Descriptor socket) : socket_(std::move(socket)) {}

  // Both block. After a failure of either, the socket is of no more use.
  bool Write(std::string_view message);
  std::optional<std::string> Read();

  bool HungUp() const;
  int descriptor() const { return socket_.get(); }

 private:
  bool Receive(void* bytes, size_t size);

  Descriptor socket_;
};

}  // namespace canvass
