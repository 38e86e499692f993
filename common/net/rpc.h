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
class ChannelCredentials;
class ClientContext;
class Server;
class ServerContext;
class Service;
}  // namespace grpc

namespace canvass {

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);
// The same, with the kRetryAfterMs detail carried in the call's trailers.
grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context);
absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context);

// The call's Authorization header; empty if it has none.
std::string_view Authorization(const grpc::ServerContext& context);

// A client's credentials. Thread-safe.
class Dialer {
 public:
  static absl::StatusOr<Dialer> Create(const ClientSettings& settings);

  // A channel that reconnects quickly and ignores HTTP proxies. `host` is the name to expect in the
  // server's certificate, if the settings give none and the address is not it.
  std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                         const std::string& host = "") const;

  // Adds the API key to a call.
  void Sign(grpc::ClientContext& context) const;

  bool tls() const { return tls_; }

 private:
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  bool tls_ = false;
  std::string server_name_;
  std::string authorization_;
};

// One service, with standard health checks and reflection.
class RpcServer {
 public:
  // Starts as NOT_SERVING, except under the name "liveness". `service` must outlive the server.
  // From here on, stop signals go to StopDescriptor(). The error says why, if the address cannot be
  // had.
  static absl::StatusOr<RpcServer> Start(const ServerSettings& settings, grpc::Service& service,
                                         const std::string& service_name, int max_message_bytes);

  // Gives replies a moment to be sent, and cancels what is still running. Drain a CallGate first.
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
