// One gRPC call on the server's side.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <map>

#include "absl/synchronization/mutex.h"
#include "common/base/periodic.h"
#include "common/net/rpc_server.h"

namespace canvass {

// Cancels the calls whose callers take too long to send or to read a message. It is thread-safe.
class StallWatch {
 public:
  explicit StallWatch(Clock::duration limit) : limit_(limit) {}

  // Each call must end its wait before it is done.
  void BeginWait(grpc::CallbackServerContext& call);
  void EndWait(grpc::CallbackServerContext& call);

 private:
  void CancelStalled();

  const Clock::duration limit_;
  absl::Mutex mutex_;
  std::map<grpc::CallbackServerContext*, Clock::time_point> waits_ ABSL_GUARDED_BY(mutex_);
  Periodic sweeping_{limit_ / 8, [this] { CancelStalled(); }};
};

// Hands a new call to `method`. The result owns itself, and `stalls` must outlive it.
grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* StartReactor(
    grpc::CallbackServerContext& context, const RpcMethod& method, StallWatch& stalls);

}  // namespace canvass
