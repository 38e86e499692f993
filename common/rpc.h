// gRPC set-up shared by the programs.
#pragma once

#include <grpcpp/support/status.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/file.h"
#include "common/settings.h"

namespace grpc {
class Channel;
class Server;
class Service;
}  // namespace grpc

namespace canvass {

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

// A plaintext channel that reconnects quickly and ignores HTTP proxies.
std::shared_ptr<grpc::Channel> Connect(const std::string& address);

// One service, with standard health checks and reflection.
class RpcServer {
 public:
  // Starts as NOT_SERVING. `service` must outlive the server. From here on, stop signals go to
  // StopDescriptor(). The error says why, if the address cannot be had.
  static absl::StatusOr<RpcServer> Start(const ServerSettings& settings, grpc::Service& service,
                                         const std::string& service_name, int max_message_bytes);

  // Gives calls in progress kDrainSeconds to finish, then cancels them.
  ~RpcServer();
  RpcServer(RpcServer&& other) noexcept;

  // Sets the health status. The first `true` also reports to `ready_fd`. Not thread-safe.
  void SetServing(bool serving);

  // With the real port, if port 0 was asked for.
  const std::string& address() const { return address_; }

 private:
  RpcServer();

  std::unique_ptr<grpc::Server> server_;
  std::string service_name_;
  std::string address_;
  Descriptor ready_;
};

}  // namespace canvass
