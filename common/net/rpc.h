// The client's side of gRPC, and the conversion of statuses.
#pragma once

#include <grpcpp/support/status.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/settings.h"

namespace grpc {
class Channel;
class ChannelCredentials;
class ClientContext;
}  // namespace grpc

namespace canvass {

// Keeps gRPC's log lines, which repeat errors that we report ourselves, off standard error.
void QuietenGrpc();

// It takes the kRetryAfterMs detail from the call's trailers.
absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context);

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

 private:
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  bool tls_ = false;
  std::string server_name_;
  std::string authorization_;
};

}  // namespace canvass
