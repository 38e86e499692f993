// Accepts connections, and passes on those whose clients speak.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "common/base/file.h"

namespace canvass {

// A silent connection is closed after a few seconds, or sooner once too many have come after it. So
// a flood of them neither keeps others out nor reaches gRPC, which keeps memory for each one.
class TcpListener {
 public:
  // `sockets` must be listening, and must not block. `take` runs on the listener's thread.
  TcpListener(std::vector<Descriptor> sockets, std::function<void(Descriptor)> take);
  ~TcpListener();

 private:
  void Run();

  const std::vector<Descriptor> sockets_;
  const std::function<void(Descriptor)> take_;
  const Descriptor stop_;  // It becomes readable to end the thread.
  std::jthread thread_;
};

}  // namespace canvass
