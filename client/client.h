// A command's way to a scheduler: one that is running, or one that it starts for itself.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "canvass/v1/canvass.grpc.pb.h"
#include "client/supervisor.h"
#include "common/base/status.h"
#include "common/net/rpc.h"

namespace canvass {

struct ClientOptions {
  std::string server;  // If empty, `cluster` is run.
  ClientSettings connection;
  ClusterOptions cluster;
};

class Client {
 public:
  template <typename Request, typename Response>
  using Method = grpc::Status (v1::Canvass::Stub::*)(grpc::ClientContext*, const Request&,
                                                     Response*);

  // `named` is the model that a file asks for, which the command line overrides.
  absl::Status Open(const ClientOptions& options, const std::string& named = "");

  // What to put in a request's `model`.
  const std::string& model() const { return model_; }

  // Blocks. Thread-safe. Overload has the kRetryAfterMs detail.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const Request& request) {
    Response response;
    CANVASS_RETURN_IF_ERROR(Run([&](grpc::ClientContext& context) {
      return (*stub_.*method)(&context, request, &response);
    }));
    return response;
  }

  // Blocks, and gives each part of the reply to `take`, which cancels the call if it fails.
  absl::Status Generate(const v1::GenerateRequest& request,
                        absl::FunctionRef<absl::Status(const v1::GenerateResponse&)> take);

  // Waits, on the main thread, for work that makes calls. Meanwhile it restarts the processes that
  // die, and cancels every call on a stop signal.
  template <typename Result>
  Result Await(std::future<Result> work) {
    do {
      Tend();
    } while (work.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    return work.get();
  }

  // Call() from the main thread.
  template <typename Request, typename Response>
  absl::StatusOr<Response> CallAndWait(Method<Request, Response> method, const Request& request) {
    return Await(std::async(std::launch::async, [&] { return Call(method, request); }));
  }

  // Makes the calls in progress and all later ones fail with CANCELLED.
  void Cancel();
  bool cancelled() const { return cancelled_; }

 private:
  absl::Status Run(absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call);
  void Tend();

  Supervisor supervisor_;
  std::string address_;
  std::string model_;
  Dialer dialer_;
  std::unique_ptr<v1::Canvass::Stub> stub_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::set<grpc::ClientContext*> calls_;  // Guarded by mutex_.
};

}  // namespace canvass
