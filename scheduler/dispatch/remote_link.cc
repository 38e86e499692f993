#include "scheduler/dispatch/remote_link.h"

#include <grpcpp/channel.h>
#include "absl/synchronization/mutex.h"
#include "canvass/worker/v1/worker.grpc.pb.h"
#include "common/base/digest.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// It deletes itself once it has ended.
struct RemoteCall final : grpc::ClientReadReactor<wire::RunResponse> {
  struct Cancel {
    grpc::ClientContext* context;
    void operator()() const { context->TryCancel(); }
  };

  RemoteCall(const std::stop_token& by_caller, const std::stop_token& by_link)
      : caller_leaves(by_caller, Cancel{&context}), link_gives_up(by_link, Cancel{&context}) {}

  void OnReadDone(bool ok) override {
    if (!ok) return;
    on_reply(reply);
    StartRead(&reply);
  }
  void OnDone(const grpc::Status& status) override {
    const std::unique_ptr<RemoteCall> self(this);
    on_end(FromGrpc(status, context));
  }

  grpc::ClientContext context;
  std::stop_callback<Cancel> caller_leaves, link_gives_up;
  wire::RunRequest request;
  wire::RunResponse reply;
  std::function<void(const wire::RunResponse&)> on_reply;
  std::function<void(absl::Status)> on_end;
};

class RemoteLink final : public WorkerLink {
 public:
  RemoteLink(const Dialer& dialer, const std::string& address, const std::string& host)
      : dialer_(dialer), stub_(wire::Worker::NewStub(dialer.Connect(address, host))) {}

  absl::StatusOr<wire::DescribeResponse> Describe(wire::DescribeRequest request,
                                                  Clock::duration timeout) override {
    grpc::ClientContext context;
    dialer_.Sign(context);
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    request.set_scheduler(scheduler_id_);
    wire::DescribeResponse reply;
    CANVASS_RETURN_IF_ERROR(FromGrpc(stub_->Describe(&context, request, &reply), context));
    return reply;
  }

  void Run(wire::RunRequest request, const Caller& caller,
           std::function<void(const wire::RunResponse&)> on_reply,
           std::function<void(absl::Status)> on_end) override {
    absl::ReleasableMutexLock lock(mutex_);
    auto* call = new RemoteCall(caller.cancelled, cancellation_.get_token());
    lock.Release();
    call->request = std::move(request);
    call->request.set_scheduler(scheduler_id_);
    call->on_reply = std::move(on_reply);
    call->on_end = std::move(on_end);
    dialer_.Sign(call->context);
    if (caller.deadline != Clock::time_point::max())
      call->context.set_deadline(std::chrono::system_clock::now() +
                                 (caller.deadline - Clock::now()));
    stub_->async()->Run(&call->context, &call->request, call);
    call->StartRead(&call->reply);
    call->StartCall();
  }

  void CancelAll() override {
    absl::ReleasableMutexLock lock(mutex_);
    std::stop_source earlier = std::exchange(cancellation_, {});
    lock.Release();
    earlier.request_stop();
  }

 private:
  const std::string scheduler_id_ = RandomId();  // A worker has one link from each scheduler.
  const Dialer dialer_;
  const std::unique_ptr<wire::Worker::Stub> stub_;
  absl::Mutex mutex_;
  std::stop_source cancellation_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<WorkerLink> DialWorker(const Dialer& dialer, const std::string& address,
                                       const std::string& host) {
  return std::make_unique<RemoteLink>(dialer, address, host);
}

}  // namespace canvass
