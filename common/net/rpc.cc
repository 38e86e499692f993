#include "common/net/rpc.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "common/base/file.h"
#include "common/base/status.h"
#include "common/net/api_keys.h"
#include "common/net/tls.h"

namespace canvass {

void QuietenGrpc() {
  [[maybe_unused]] static const bool kDone = [] {
    absl::InitializeLog();
    const bool asked = std::getenv("GRPC_VERBOSITY") != nullptr;
    absl::SetStderrThreshold(asked ? absl::LogSeverity::kInfo : absl::LogSeverity::kFatal);
    return true;
  }();
}

absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context) {
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (result.ok()) return result;
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto ms = trailers.find(kRetryAfterMs);
  return ms == trailers.end()
             ? result
             : WithDetail(result, kRetryAfterMs, {ms->second.data(), ms->second.size()});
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
  CANVASS_ASSIGN_OR_RETURN(
      const std::string key,
      Within(from_file ? settings.api_key_file : "the API key", FirstApiKey(text)));
  dialer.authorization_ = "Bearer " + key;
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

}  // namespace canvass
