#include "common/net/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <deque>
#include <list>
#include "absl/synchronization/mutex.h"
#include "common/base/file.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/net/address.h"
#include "common/net/rpc.h"
#include "common/net/tls.h"

namespace canvass {
namespace {

using grpc::ByteBuffer;

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(const TlsFiles& files) {
  if (files.cert.empty()) return grpc::InsecureServerCredentials();
  CANVASS_ASSIGN_OR_RETURN(const TlsPem pem, ReadTlsFiles(files));
  grpc::SslServerCredentialsOptions options(
      pem.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                     : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = pem.ca;
  options.pem_key_cert_pairs.push_back({pem.key, pem.cert});
  return grpc::SslServerCredentials(options);
}

// Every method is served as a stream of bytes both ways, which on the wire any simpler kind is too.
// That leaves it to us when the request is read, and on which thread it is parsed.
class Reactor final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>, public RpcCall {
 public:
  static Reactor* Start(grpc::CallbackServerContext& context, const RpcMethod& method) {
    const auto reactor = std::make_shared<Reactor>(context);
    reactor->self_ = reactor;
    method.handle(reactor);
    return reactor.get();
  }

  explicit Reactor(grpc::CallbackServerContext& context) : context_(context) {
    const auto& metadata = context.client_metadata();
    if (const auto found = metadata.find("authorization"); found != metadata.end())
      authorization.assign(found->second.data(), found->second.size());
    if (const auto left = context.deadline() - std::chrono::system_clock::now();
        left < std::chrono::years(1))
      deadline = Clock::now() + left;
    context.AddTrailingMetadata("x-request-id", id);
  }

  void Receive(std::function<void()> arrived) override {
    arrived_ = std::move(arrived);
    StartRead(&request_);
  }

  absl::StatusOr<std::string> TakeBody() override {
    grpc::Slice whole;
    if (!request_.DumpToSingleSlice(&whole).ok()) return absl::CancelledError("no message came");
    request_.Clear();
    return std::string(whole.begin(), whole.end());
  }

  void Write(const std::string& message) override { Enqueue(&message, std::nullopt); }

  void Finish(const absl::Status& status, const std::string& last) override {
    if (const std::string ms = Detail(status, kRetryAfterMs); !ms.empty()) {
      context_.AddTrailingMetadata(kRetryAfterMs, ms);
      context_.AddTrailingMetadata("grpc-retry-pushback-ms", ms);  // For gRPC's own retry policies.
    }
    // The message travels as metadata, and clients drop a reply with much more than this.
    constexpr size_t kMaxMessageBytes = 2000;
    Enqueue(status.ok() ? &last : nullptr,
            grpc::Status(static_cast<grpc::StatusCode>(status.code()),
                         std::string(status.message().substr(0, kMaxMessageBytes))));
  }

 private:
  void OnReadDone(bool /*ok*/) override { std::exchange(arrived_, nullptr)(); }
  void OnCancel() override { cancellation.request_stop(); }
  void OnDone() override { std::shared_ptr<Reactor>().swap(self_); }

  void OnWriteDone(bool ok) override {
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
      if (status) ServerBidiReactor::Finish(*status);
      return;
    }
    sending_ = ByteBuffer(&unsent_.front(), 1);
    unsent_.pop_front();
    const bool last = unsent_.empty() && status && status->ok();
    lock.Release();
    last ? StartWriteAndFinish(&sending_, {}, *status) : StartWrite(&sending_);
  }

  grpc::CallbackServerContext& context_;
  std::shared_ptr<Reactor> self_;  // It is held until gRPC is done with the call.
  std::function<void()> arrived_;
  ByteBuffer request_, sending_;
  absl::Mutex mutex_;
  std::deque<grpc::Slice> unsent_ ABSL_GUARDED_BY(mutex_);
  std::optional<grpc::Status> status_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
};

// gRPC's own reflection service holds a thread for each stream, so only the latest few stay open.
class ReflectionLimiter final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  static constexpr size_t kMaxStreams = 8;

 private:
  // It lives as long as its call.
  struct Stream final : grpc::experimental::Interceptor {
    Stream(ReflectionLimiter& limiter, grpc::ServerContextBase* context)
        : limiter(limiter), context(context) {}
    ~Stream() override {
      const absl::MutexLock lock(limiter.mutex_);
      std::erase(limiter.streams_, context);
    }
    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      batch->Proceed();
    }

    ReflectionLimiter& limiter;
    grpc::ServerContextBase* context;
  };

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    if (!std::string_view(call->method()).starts_with("/grpc.reflection.")) return nullptr;
    const absl::MutexLock lock(mutex_);
    streams_.push_back(call->server_context());
    for (; streams_.size() > kMaxStreams; streams_.pop_front()) streams_.front()->TryCancel();
    return new Stream(*this, call->server_context());
  }

  absl::Mutex mutex_;
  std::deque<grpc::ServerContextBase*> streams_ ABSL_GUARDED_BY(mutex_);
};

class CallbackServer final : public RpcServer, grpc::Service {
 public:
  CallbackServer(std::string service_name, const std::vector<RpcMethod>& methods)
      : service_name_(std::move(service_name)) {
    // This is what protoc's plugin writes for a method with raw callbacks.
    for (const RpcMethod& method : methods) {
      const std::string& path =
          paths_.emplace_back(absl::StrCat("/", service_name_, "/", method.name));
      AddMethod(new grpc::internal::RpcServiceMethod(
          path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
      MarkMethodRawCallback(static_cast<int>(paths_.size()) - 1,
                            new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                                [method](grpc::CallbackServerContext* context) {
                                  return Reactor::Start(*context, method);
                                }));
    }
  }

  ~CallbackServer() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  absl::Status Listen(const ServerSettings& settings, int max_message_bytes) {
    const std::string failure = "cannot listen on " + settings.address;
    const bool tcp = !settings.address.starts_with("unix:");
    // gRPC does not say why it could not listen, and is content with one address of several, which
    // would leave "localhost" split between two servers.
    if (tcp) CANVASS_RETURN_IF_ERROR(Within(failure, CheckBindable(settings.address).status()));
    CANVASS_ASSIGN_OR_RETURN(const auto credentials, ServerCredentials(settings.tls));
    StopDescriptor();
    QuietenGrpc();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();

    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(settings.address, credentials, &port);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    if (const double age = settings.max_connection_age_seconds; age > 0)
      builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                                 static_cast<int>(std::ceil(1000 * age)));
    // By default gRPC cancels calls at random once a thousand are waiting to be picked up.
    for (const char* limit :
         {"grpc.server.max_pending_requests", "grpc.server.max_pending_requests_hard_limit"})
      builder.AddChannelArgument(limit, 1 << 16);
    builder.SetMaxReceiveMessageSize(max_message_bytes);
    builder.SetResourceQuota(
        grpc::ResourceQuota().SetMaxThreads(3 * ReflectionLimiter::kMaxStreams));
    builder.RegisterService(this);
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>>
        interceptors;
    interceptors.push_back(std::make_unique<ReflectionLimiter>());
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnavailableError(failure);

    address_ =
        tcp ? absl::StrCat(settings.address.substr(0, settings.address.rfind(':')), ":", port)
            : settings.address;
    ready_ = Descriptor(settings.ready_fd);
    SetServing(false);
    server_->GetHealthCheckService()->SetServingStatus("liveness", true);
    return absl::OkStatus();
  }

  void SetServing(bool serving) override {
    for (const std::string& name : {std::string(), service_name_})
      server_->GetHealthCheckService()->SetServingStatus(name, serving);
    if (serving && ready_.get() >= 0)
      WriteAll(std::exchange(ready_, Descriptor()).get(), address_ + "\n");
  }

 private:
  const std::string service_name_;
  std::list<std::string> paths_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  Descriptor ready_;
};

}  // namespace

absl::Status Unparsable() {
  return Invalid("the message cannot be parsed; is every string in it UTF-8?");
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const ServerSettings& settings,
                                                            const std::string& service_name,
                                                            const std::vector<RpcMethod>& methods,
                                                            int max_message_bytes) {
  auto server = std::make_unique<CallbackServer>(service_name, methods);
  CANVASS_RETURN_IF_ERROR(server->Listen(settings, max_message_bytes));
  return server;
}

}  // namespace canvass
