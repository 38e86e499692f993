// Serves DirectRequests to schedulers on this machine.
#pragma once

#include <atomic>
#include <string>

#include "common/net/connection_threads.h"
#include "common/net/frame_socket.h"
#include "common/periodic.h"
#include "worker/service/service.h"

namespace canvass {

class DirectServer {
 public:
  // `service` must outlive the server. If `path` cannot be listened on, schedulers use gRPC.
  DirectServer(std::string path, WorkerService& service);
  // Cancels what is still running.
  ~DirectServer();

 private:
  void Accept();
  void Serve(FrameSocket& socket);

  const std::string path_;
  WorkerService& service_;
  const Descriptor listener_;
  std::atomic<bool> stopping_ = false;
  ConnectionThreads connections_;
  Periodic accepting_;
};

}  // namespace canvass
