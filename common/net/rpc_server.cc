#include "common/net/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <sys/socket.h>
#include <deque>
#include <list>
#include "absl/synchronization/mutex.h"
#include "common/base/file.h"
#include "common/base/program.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "common/net/address.h"
#include "common/net/rpc.h"
#include "common/net/rpc_reactor.h"
#include "common/net/tcp_listener.h"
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

void SetLimits(grpc::ServerBuilder& builder, const ServerSettings& settings,
               int max_message_bytes) {
  const std::initializer_list<std::pair<const char*, int>> arguments = {
      {GRPC_ARG_ENABLE_CHANNELZ, 0},
      // gRPC would decompress on the threads that serve every connection, and outside any budget.
      {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0},
      // By default it cancels calls at random once a thousand are waiting to be picked up.
      {"grpc.server.max_pending_requests", 1 << 16},
      {"grpc.server.max_pending_requests_hard_limit", 1 << 16},
      // Clients may ping as often as they like. Those that never speak or have gone are dropped.
      {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
      {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 5000},
      {GRPC_ARG_MAX_CONNECTION_IDLE_MS, 300'000},
      {GRPC_ARG_KEEPALIVE_TIME_MS, 120'000},
      {GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, std::min(8192, RaiseFileLimit() / 3)}};
  for (const auto& [name, value] : arguments) builder.AddChannelArgument(name, value);
  if (const double age = settings.max_connection_age_seconds; age > 0)
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(std::ceil(1000 * age)));
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  // The quota bounds the messages that have partly arrived, which no lease can see yet.
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .SetMaxThreads(3 * ReflectionLimiter::kMaxStreams)
                               .Resize(size_t{6} * max_message_bytes));
}

class CallbackServer final : public RpcServer, grpc::Service {
 public:
  CallbackServer(std::string service_name, const std::vector<RpcMethod>& methods,
                 Clock::duration stall_limit)
      : service_name_(std::move(service_name)), stalls_(stall_limit) {
    // This is what protoc's plugin writes for a method with raw callbacks.
    for (const RpcMethod& method : methods) {
      const std::string& path =
          paths_.emplace_back(absl::StrCat("/", service_name_, "/", method.name));
      AddMethod(new grpc::internal::RpcServiceMethod(
          path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
      MarkMethodRawCallback(static_cast<int>(paths_.size()) - 1,
                            new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                                [this, method](grpc::CallbackServerContext* context) {
                                  return StartReactor(*context, method, stalls_);
                                }));
    }
  }

  ~CallbackServer() override {
    if (server_ == nullptr) return;
    listener_.reset();
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  absl::Status Listen(const ServerSettings& settings, int max_message_bytes) {
    const std::string failure = "cannot listen on " + settings.address;
    const bool tcp = !settings.address.starts_with("unix:");
    BoundSockets bound;
    if (tcp) {
      CANVASS_ASSIGN_OR_RETURN(bound, Within(failure, Bind(settings.address)));
    }
    for (const Descriptor& socket : bound.sockets) {
      if (listen(socket.get(), SOMAXCONN) != 0) return absl::ErrnoToStatus(errno, failure);
    }
    CANVASS_ASSIGN_OR_RETURN(const auto credentials, ServerCredentials(settings.tls));
    StopDescriptor();
    QuietenGrpc();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();

    grpc::ServerBuilder builder;
    tcp ? builder.experimental().AddPassiveListener(credentials, passive_)
        : builder.AddListeningPort(settings.address, credentials);
    SetLimits(builder, settings, max_message_bytes);
    builder.RegisterService(this);
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>>
        interceptors;
    interceptors.push_back(std::make_unique<ReflectionLimiter>());
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnavailableError(failure);
    listener_.emplace(std::move(bound.sockets), [this](Descriptor socket) {
      passive_->AcceptConnectedFd(socket.Release()).IgnoreError();
    });

    address_ =
        tcp ? absl::StrCat(settings.address.substr(0, settings.address.rfind(':')), ":", bound.port)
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
  StallWatch stalls_;
  std::list<std::string> paths_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::PassiveListener> passive_;
  std::optional<TcpListener> listener_;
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
  auto server =
      std::make_unique<CallbackServer>(service_name, methods, FromSeconds(settings.stall_seconds));
  CANVASS_RETURN_IF_ERROR(server->Listen(settings, max_message_bytes));
  return server;
}

}  // namespace canvass
