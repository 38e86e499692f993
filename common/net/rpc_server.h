// The server's side of gRPC. No call holds a thread.
#pragma once

#include <memory>
#include <vector>
#include "common/config/settings.h"
#include "common/net/incoming_call.h"

namespace canvass {

// One request and any number of replies, all serialised.
class RpcCall : public IncomingCall {
 public:
  // Neither blocks. Finish() must be called once, and last. It sends `last` if `status` is OK.
  virtual void Write(const std::string& message) = 0;
  virtual void Finish(const absl::Status& status, const std::string& last) = 0;
};

struct RpcMethod {
  std::string name;  // Such as "Answer".
  std::function<void(const std::shared_ptr<RpcCall>&)> handle;
};

// INVALID_ARGUMENT, for bytes that are no message of the expected type.
absl::Status Unparsable();

// One service, with standard health checks and reflection.
class RpcServer {
 public:
  // It starts as NOT_SERVING, except under the name "liveness". From here on, stop signals go to
  // StopDescriptor(). If the address cannot be had, the error says why.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const ServerSettings& settings,
                                                          const std::string& service_name,
                                                          const std::vector<RpcMethod>& methods,
                                                          int max_message_bytes);

  // It gives replies a moment to be sent, cancels the calls that are left, and waits for them to
  // finish. Drain a CallGate first.
  virtual ~RpcServer() = default;

  // Sets the health status. The first `true` also reports to `ready_fd`. It is not thread-safe.
  virtual void SetServing(bool serving) = 0;
};

}  // namespace canvass
