#include "worker/service/direct_server.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace canvass {

DirectServer::DirectServer(std::string path, WorkerService& service)
    : path_(std::move(path)),
      service_(service),
      listener_(FrameSocket::Listen(path_)),
      accepting_(Clock::duration::zero(), [this] { Accept(); }) {}

DirectServer::~DirectServer() {
  stopping_ = true;
  if (listener_.get() >= 0) unlink(path_.c_str());
}

void DirectServer::Accept() {
  pollfd waiting{.fd = listener_.get(), .events = POLLIN};
  if (poll(&waiting, 1, 50) <= 0) return;
  const int accepted = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (accepted < 0)
    return std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Out of descriptors.
  connections_.Start(
      [this, socket = std::make_shared<FrameSocket>(Descriptor(accepted))] { Serve(*socket); });
}

void DirectServer::Serve(FrameSocket& socket) {
  const FrameSocket::GiveUp stopping = [this] { return stopping_.load(); };
  const Batcher::Progress send_part = [&](const JobOutput& output) {
    wire::DirectResponse part;
    part.set_more(true);
    WriteOutput(output, *part.mutable_run());
    socket.Write(part.SerializeAsString(), stopping);
  };
  wire::DirectRequest request;
  while (const std::optional<std::string> message = socket.Read(stopping)) {
    if (!request.ParseFromString(*message)) return;
    wire::DirectResponse last;
    const absl::Status status = service_.Compute(
        request.run(), [&] { return stopping_ || socket.HungUp(); },
        request.stream() ? send_part : nullptr, *last.mutable_run());
    last.set_code(status.raw_code());
    last.set_message(status.message());
    if (!socket.Write(last.SerializeAsString(), stopping)) return;
  }
}

}  // namespace canvass
