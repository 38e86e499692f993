#include "common/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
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

// Tries binding each address of the host. gRPC does not say why it could not listen, and is content
// with one address of several, which would leave "localhost" split between two servers.
absl::Status CheckBindable(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos) return Invalid("expected HOST:PORT or unix:PATH");
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), &address[colon + 1], &hints, &found)) {
    return Invalid(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  absl::Status failure;
  bool bound = false;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    const Descriptor probe(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (probe.get() < 0) continue;
    const int yes = 1;
    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    if (bind(probe.get(), entry->ai_addr, entry->ai_addrlen) == 0) {
      bound = true;
    } else if (errno == EADDRINUSE) {
      return absl::UnavailableError("the port is already in use");
    } else {
      failure = absl::ErrnoToStatus(errno, "bind");
    }
  }
  return bound ? absl::OkStatus() : failure;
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

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  QuietenGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxWorkerMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

RpcServer::RpcServer() = default;
RpcServer::RpcServer(RpcServer&& other) noexcept = default;

absl::StatusOr<RpcServer> RpcServer::Start(const ServerSettings& settings, grpc::Service& service,
                                           const std::string& service_name, int max_message_bytes) {
  const std::string failure = "cannot listen on " + settings.address;
  const bool tcp = !settings.address.starts_with("unix:");
  if (tcp) CANVASS_RETURN_IF_ERROR(Within(failure, CheckBindable(settings.address)));
  StopDescriptor();
  QuietenGrpc();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(settings.address, grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  builder.RegisterService(&service);

  RpcServer server;
  server.server_ = builder.BuildAndStart();
  if (server.server_ == nullptr) return absl::UnavailableError(failure);
  server.service_name_ = service_name;
  server.address_ =
      tcp ? absl::StrCat(settings.address.substr(0, settings.address.rfind(':')), ":", port)
          : settings.address;
  server.ready_ = Descriptor(settings.ready_fd);
  server.SetServing(false);
  return server;
}

RpcServer::~RpcServer() {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(kDrainSeconds));
}

void RpcServer::SetServing(bool serving) {
  for (const std::string& name : {std::string(), service_name_}) {
    server_->GetHealthCheckService()->SetServingStatus(name, serving);
  }
  if (serving && ready_.get() >= 0)
    WriteAll(std::exchange(ready_, Descriptor()).get(), address_ + "\n");
}

}  // namespace canvass
