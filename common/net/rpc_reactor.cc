#include "common/net/rpc_reactor.h"

#include <grpcpp/server_context.h>

#include <deque>

#include "common/base/status.h"
#include "common/net/content_encoding.h"

namespace canvass {
namespace {

using grpc::ByteBuffer;

// Every method is served as a stream of bytes both ways, which on the wire any simpler kind is too.
// That leaves it to us when the request is read, and on which thread it is parsed.
class Reactor final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>, public RpcCall {
 public:
  static Reactor* Start(grpc::CallbackServerContext& context, const RpcMethod& method,
                        StallWatch& stalls) {
    const auto reactor = std::make_shared<Reactor>(context, stalls);
    reactor->self_ = reactor;
    method.handle(reactor);
    return reactor.get();
  }

  Reactor(grpc::CallbackServerContext& context, StallWatch& stalls)
      : context_(context), stalls_(stalls) {
    peer = context.peer();
    const auto& metadata = context.client_metadata();
    const auto header = [&](const char* name) {
      const auto found = metadata.find(name);
      return found == metadata.end() ? "" : std::string(found->second.begin(), found->second.end());
    };
    authorization = header("authorization");
    traceparent = header("traceparent");
    OfferId(header("x-request-id"));
    if (const auto left = context.deadline() - std::chrono::system_clock::now();
        left < std::chrono::years(1))
      deadline = Clock::now() + left;
    context.AddTrailingMetadata("x-request-id", id);
  }

  void Receive(std::function<void()> arrived) override {
    arrived_ = std::move(arrived);
    stalls_.BeginWait(context_);
    StartRead(&request_);
  }

  absl::StatusOr<std::string> TakeBody(size_t most_bytes) override {
    CANVASS_RETURN_IF_ERROR(request_fault_);
    if (std::vector<grpc::Slice> slices; request_.Dump(&slices).ok()) {
      body_.reserve(request_.Length());
      for (const grpc::Slice& slice : slices) body_.append(slice.begin(), slice.end());
      request_.Clear();
    }
    return DecodeBody(compressed_ ? "gzip" : "", body_, most_bytes, *this);
  }

  void Write(const std::string& message) override {
    written_bytes_ += sizeof(grpc::Slice) + message.size();
    Enqueue(&message, std::nullopt);
  }

  void Finish(const absl::Status& status, const std::string& last) override {
    if (const std::string ms = Detail(status, kRetryAfterMs); !ms.empty()) {
      context_.AddTrailingMetadata(kRetryAfterMs, ms);
      context_.AddTrailingMetadata("grpc-retry-pushback-ms", ms);  // For gRPC's own retry policies.
    }
    KeepOnlyReply(last.size() + written_bytes_);
    // The message travels as metadata, and clients drop a reply with much more than this.
    constexpr size_t kMaxMessageBytes = 2000;
    // gRPC has another code for a message that is too large.
    const auto code = absl::IsOutOfRange(status) ? grpc::RESOURCE_EXHAUSTED
                                                 : static_cast<grpc::StatusCode>(status.code());
    Enqueue(status.ok() ? &last : nullptr,
            grpc::Status(code, std::string(status.message().substr(0, kMaxMessageBytes))));
  }

 private:
  void OnReadDone(bool ok) override {
    stalls_.EndWait(context_);
    request_fault_ = ok ? TakeMemory(request_.Length()) : absl::CancelledError("no message came");
    if (!request_fault_.ok()) request_.Clear();
    // A ByteBuffer is just a pointer to the core's buffer, and has no other way to say this.
    compressed_ =
        request_.Valid() &&
        reinterpret_cast<grpc_byte_buffer*&>(request_)->data.raw.compression != GRPC_COMPRESS_NONE;
    std::exchange(arrived_, nullptr)();
  }
  void OnCancel() override { cancellation.request_stop(); }
  void OnDone() override {
    stalls_.EndWait(context_);
    std::shared_ptr<Reactor>().swap(self_);
  }

  void OnWriteDone(bool ok) override {
    stalls_.EndWait(context_);
    {
      const absl::MutexLock lock(mutex_);
      if (!ok) unsent_.clear();
    }
    SendNext();
  }

  void Enqueue(const std::string* message, std::optional<grpc::Status> status) {
    {
      const absl::MutexLock lock(mutex_);
      if (message != nullptr) unsent_.emplace_back(*message);
      status_ = std::move(status);
      if (std::exchange(writing_, true)) return;
    }
    SendNext();
  }

  // gRPC takes one write at a time. It may call back at once, so the lock is released first.
  void SendNext() {
    absl::ReleasableMutexLock lock(mutex_);
    const std::optional<grpc::Status> status = status_;
    if (unsent_.empty()) {
      writing_ = status.has_value();
      lock.Release();
      if (!status) return;
      stalls_.BeginWait(context_);
      return ServerBidiReactor::Finish(*status);
    }
    sending_ = ByteBuffer(&unsent_.front(), 1);
    unsent_.pop_front();
    const bool last = unsent_.empty() && status && status->ok();
    lock.Release();
    stalls_.BeginWait(context_);
    last ? StartWriteAndFinish(&sending_, {}, *status) : StartWrite(&sending_);
  }

  grpc::CallbackServerContext& context_;
  StallWatch& stalls_;
  std::shared_ptr<Reactor> self_;  // It is held until gRPC is done with the call.
  std::function<void()> arrived_;
  ByteBuffer request_, sending_;
  std::string body_;
  absl::Status request_fault_;
  bool compressed_ = false;
  size_t written_bytes_ = 0;
  absl::Mutex mutex_;
  std::deque<grpc::Slice> unsent_ ABSL_GUARDED_BY(mutex_);
  std::optional<grpc::Status> status_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void StallWatch::BeginWait(grpc::CallbackServerContext& call) {
  const absl::MutexLock lock(mutex_);
  waits_[&call] = Clock::now();
}

void StallWatch::EndWait(grpc::CallbackServerContext& call) {
  const absl::MutexLock lock(mutex_);
  waits_.erase(&call);
}

void StallWatch::CancelStalled() {
  const absl::MutexLock lock(mutex_);
  const Clock::time_point oldest = Clock::now() - limit_;
  std::erase_if(waits_, [&](const auto& wait) {
    if (wait.second < oldest) wait.first->TryCancel();
    return wait.second < oldest;
  });
}

grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>* StartReactor(grpc::CallbackServerContext& context,
                                                              const RpcMethod& method,
                                                              StallWatch& stalls) {
  return Reactor::Start(context, method, stalls);
}

}  // namespace canvass
