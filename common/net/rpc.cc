#include "common/net/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "common/net/address.h"
#include "common/net/api_keys.h"
#include "common/net/tls.h"
#include "common/program.h"
#include "common/status.h"

namespace canvass {
namespace {

// gRPC's log lines repeat, less clearly, errors that we report ourselves.
void QuietenGrpc() {
  [[maybe_unused]] static const bool kDone = [] {
    absl::InitializeLog();
    const bool asked = std::getenv("GRPC_VERBOSITY") != nullptr;
    absl::SetStderrThreshold(asked ? absl::LogSeverity::kInfo : absl::LogSeverity::kFatal);
    return true;
  }();
}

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

// gRPC answers a message that it cannot parse with a wordless INTERNAL, as if the fault were ours.
class ParseErrorRewriter final : public grpc::experimental::Interceptor {
 public:
  class Factory final : public grpc::experimental::ServerInterceptorFactoryInterface {
    Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* /*call*/) override {
      return new ParseErrorRewriter;
    }
  };

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            grpc::experimental::InterceptionHookPoints::PRE_SEND_STATUS)) {
      const grpc::Status status = batch->GetSendStatus();
      if (status.error_code() == grpc::INTERNAL &&
          (status.error_message().empty() || status.error_message() == "No payload")) {
        batch->ModifySendStatus(
            {grpc::INVALID_ARGUMENT, "the message cannot be parsed; is every string in it UTF-8?"});
      }
    }
    batch->Proceed();
  }
};

std::string_view Metadatum(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                           const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? ""
                                 : std::string_view(found->second.data(), found->second.size());
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels as metadata, and clients drop a reply with much more than this.
  constexpr size_t kMaxMessageBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxMessageBytes))};
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (const std::string ms = Detail(status, kRetryAfterMs); !ms.empty()) {
    context.AddTrailingMetadata(kRetryAfterMs, ms);
    context.AddTrailingMetadata("grpc-retry-pushback-ms", ms);  // For gRPC's own retry policies.
  }
  return ToGrpc(status);
}

absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return absl::OkStatus();
  const std::string_view ms = Metadatum(context.GetServerTrailingMetadata(), kRetryAfterMs);
  return ms.empty() ? FromGrpc(status) : WithDetail(FromGrpc(status), kRetryAfterMs, ms);
}

std::string_view Authorization(const grpc::ServerContext& context) {
  return Metadatum(context.client_metadata(), "authorization");
}

absl::StatusOr<Dialer> Dialer::Create(const ClientSettings& settings) {
  QuietenGrpc();
  Dialer dialer;
  CANVASS_ASSIGN_OR_RETURN(const TlsPem pem, ReadTlsFiles(settings.files));
  dialer.server_name_ = settings.server_name;
  dialer.tls_ =
      settings.tls || !pem.ca.empty() || !pem.cert.empty() || !settings.server_name.empty();
  dialer.credentials_ = dialer.tls_ ? grpc::SslCredentials({pem.ca, pem.key, pem.cert})
                                    : grpc::InsecureChannelCredentials();
  const bool from_file = !settings.api_key_file.empty();
  if (!from_file && settings.api_key.empty()) return dialer;
  CANVASS_ASSIGN_OR_RETURN(const std::string text,
                           from_file ? ReadFile(settings.api_key_file) : settings.api_key);
  const absl::StatusOr<std::vector<std::string>> keys = ParseApiKeys(text);
  if (!keys.ok()) return Within(from_file ? settings.api_key_file : "the API key", keys.status());
  dialer.authorization_ = "Bearer " + keys->front();
  return dialer;
}

std::shared_ptr<grpc::Channel> Dialer::Connect(const std::string& address,
                                               const std::string& host) const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxWorkerMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // With no retry policy, gRPC sends again only a call that the server never took, such as one that
  // met the end of its connection. For that it must keep the message.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, kMaxWorkerMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  if (const std::string& name = server_name_.empty() ? host : server_name_; tls_ && !name.empty()) {
    arguments.SetSslTargetNameOverride(name);
  }
  return grpc::CreateCustomChannel(address, credentials_, arguments);
}

void Dialer::Sign(grpc::ClientContext& context) const {
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
}

RpcServer::RpcServer() = default;
RpcServer::RpcServer(RpcServer&& other) noexcept = default;

absl::StatusOr<RpcServer> RpcServer::Start(const ServerSettings& settings, grpc::Service& service,
                                           const std::string& service_name, int max_message_bytes) {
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
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  // With the default of two, nearly every call that overlaps another starts a thread.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  builder.RegisterService(&service);
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<ParseErrorRewriter::Factory>());
  builder.experimental().SetInterceptorCreators(std::move(interceptors));

  RpcServer server;
  server.server_ = builder.BuildAndStart();
  if (server.server_ == nullptr) return absl::UnavailableError(failure);
  server.service_name_ = service_name;
  server.address_ =
      tcp ? absl::StrCat(settings.address.substr(0, settings.address.rfind(':')), ":", port)
          : settings.address;
  server.ready_ = Descriptor(settings.ready_fd);
  server.SetServing(false);
  server.server_->GetHealthCheckService()->SetServingStatus("liveness", true);
  return server;
}

RpcServer::~RpcServer() {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
}

void RpcServer::SetServing(bool serving) {
  for (const std::string& name : {std::string(), service_name_}) {
    server_->GetHealthCheckService()->SetServingStatus(name, serving);
  }
  if (serving && ready_.get() >= 0)
    WriteAll(std::exchange(ready_, Descriptor()).get(), address_ + "\n");
}

}  // namespace canvass
