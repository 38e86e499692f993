#include "common/net/http_server.h"

#include <httplib.h>
#include <poll.h>

#include "absl/strings/ascii.h"
#include "common/digest.h"
#include "common/net/address.h"
#include "common/net/connection_threads.h"
#include "common/net/tls.h"
#include "common/program.h"
#include "common/quote.h"
#include "common/status.h"

namespace canvass {
namespace {

using Handled = httplib::Server::HandlerResponse;

constexpr int kIdleSeconds = 75;  // Longer than clients and proxies keep an idle connection.
// A refused body of up to this size is read and dropped, so that its sender gets to see the reply.
constexpr size_t kMaxSkippedBytes = size_t{1} << 30;
constexpr const char* kIdHeader = "x-typesafe-request-id";

// The library's own pool can leave a new connection waiting behind an idle one.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override { return threads_.Start(std::move(serve)); }
  void shutdown() override { threads_.Join(); }

 private:
  ConnectionThreads threads_;
};

absl::Status BodyTooLarge() {
  return absl::OutOfRangeError(absl::StrCat("the body is over the limit of ",
                                            kMaxRequestBytes >> 20, " MiB, compressed or not"));
}

absl::StatusOr<std::string> ReadBody(const httplib::Request& request,
                                     const httplib::ContentReader& reader) {
  const std::string encoding = request.get_header_value("Content-Encoding");
  if (request.get_header_value_count("Content-Encoding") > 1 ||
      (!encoding.empty() && encoding != "zstd" && encoding != "gzip")) {
    return absl::UnimplementedError("Content-Encoding " + Quoted(encoding) +
                                    " is not supported; use one layer of zstd or gzip");
  }
  if (request.is_multipart_form_data())
    return absl::UnimplementedError(
        "images are not supported, nor are multipart bodies; send JSON");
  if (request.get_header_value_u64("Content-Length") > kMaxRequestBytes) return BodyTooLarge();
  std::string body;
  bool too_large = false;
  const bool whole = reader([&](const char* bytes, size_t size) {
    too_large = too_large || body.size() + size > kMaxRequestBytes;
    if (!too_large) body.append(bytes, size);
    return !too_large || encoding.empty();  // The library cannot skip the rest from mid-chunk.
  });
  if (too_large) return BodyTooLarge();
  if (!whole)
    return absl::DataLossError("the body is cut short, or is not in its Content-Encoding");
  return body;
}

bool HasHungUp(const httplib::Request& request) {
  if (request.ssl == nullptr) return request.is_connection_closed();
  // The library takes a TLS client's parting message for a sign of life.
  pollfd socket{.fd = SSL_get_fd(static_cast<const SSL*>(request.ssl)), .events = POLLRDHUP};
  return poll(&socket, 1, 0) > 0;
}

void Send(HttpResponse reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  response.set_content(std::move(reply.body), reply.content_type);
}

class LibraryServer final : public HttpServer {
 public:
  LibraryServer(std::unique_ptr<httplib::Server> server, std::vector<HttpRoute> routes)
      : server_(std::move(server)), routes_(std::move(routes)) {
    server_->new_task_queue = [] { return new ThreadPerConnection; };
    server_->set_tcp_nodelay(true)
        .set_keep_alive_max_count(SIZE_MAX)
        .set_keep_alive_timeout(kIdleSeconds)
        .set_payload_max_length(kMaxSkippedBytes);
    // By default it would set SO_REUSEPORT, and share the port with another server unnoticed.
    server_->set_socket_options(
        [](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    server_->set_pre_routing_handler(
        [this](const auto& request, auto& response) { return Screen(request, response); });
    server_->set_error_handler(
        [](const httplib::Request& /*request*/, httplib::Response& response) {
          if (!response.has_header(kIdHeader)) response.set_header(kIdHeader, NewRequestId());
          if (response.body.empty())
            Send(HttpError(response.status, httplib::status_message(response.status)), response);
        });
    for (const HttpRoute& route : routes_) {
      const auto without_body = [this, &route](const httplib::Request& request,
                                               httplib::Response& response) {
        Handle(route, request, response, [] { return ""; });
      };
      if (route.method == "GET") {
        server_->Get(route.path, without_body);
        continue;
      }
      server_->Post(route.path, without_body);
      server_->Post(route.path,
                    [this, &route](const httplib::Request& request, httplib::Response& response,
                                   const httplib::ContentReader& reader) {
                      Handle(route, request, response, [&] { return ReadBody(request, reader); });
                    });
    }
  }

  ~LibraryServer() override {
    stopping_ = true;
    server_->stop();
  }

  absl::Status Listen(const std::string& address, std::string_view scheme) {
    CANVASS_RETURN_IF_ERROR(CheckBindable(address).status());
    CANVASS_ASSIGN_OR_RETURN(Endpoint endpoint, ParseEndpoint(address));
    if (endpoint.port == 0) {
      endpoint.port = server_->bind_to_any_port(endpoint.host);
    } else if (!server_->bind_to_port(endpoint.host, endpoint.port)) {
      endpoint.port = -1;
    }
    if (endpoint.port < 0)
      return absl::UnavailableError("the port or the certificate cannot be used");
    url_ = absl::StrCat(scheme, "://", HostPort(endpoint.host, endpoint.port));
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return absl::OkStatus();
  }

  std::string url() const override { return url_; }

 private:
  // Answers an unknown path or method before any body is read.
  Handled Screen(const httplib::Request& request, httplib::Response& response) const {
    httplib::Headers& headers = const_cast<httplib::Request&>(request).headers;
    headers.erase(
        "Accept-Encoding");  // Replies are small, and compressing them would only delay them.
    if (const auto encoding = headers.find("Content-Encoding"); encoding != headers.end()) {
      absl::AsciiStrToLower(&encoding->second);
      if (encoding->second == "identity") headers.erase(encoding);
    }
    const std::string id = NewRequestId();
    response.set_header(kIdHeader, id);
    response.set_header("x-request-id", id);
    const auto route = std::ranges::find(routes_, request.path, &HttpRoute::path);
    if (route == routes_.end()) {
      Send(HttpError(404, "Not Found"), response);
    } else if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
      Send(HttpError(405, "Method Not Allowed"), response);
      response.set_header("Allow", route->method);
    } else {
      return Handled::Unhandled;
    }
    return Handled::Handled;
  }

  void Handle(const HttpRoute& route, const httplib::Request& request, httplib::Response& response,
              std::function<absl::StatusOr<std::string>()> read_body) const {
    Send(route.handle({.id = response.get_header_value(kIdHeader),
                       .authorization = request.get_header_value("Authorization"),
                       .read_body = std::move(read_body),
                       .gone = [&] { return stopping_ || HasHungUp(request); }}),
         response);
    // A client that kept its connection would stay with this server until it is refused.
    if (WaitForStop(std::chrono::milliseconds(0))) response.set_header("Connection", "close");
  }

  std::unique_ptr<httplib::Server> server_;
  std::vector<HttpRoute> routes_;
  std::string url_;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace

HttpResponse HttpError(int status, std::string_view message) {
  return {.status = status, .body = R"({"detail":)" + JsonString(message) + "}"};
}

std::string NewRequestId() { return "req_" + RandomId(); }

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              const TlsFiles& tls,
                                                              std::vector<HttpRoute> routes) {
  CANVASS_ASSIGN_OR_RETURN(const TlsPem pem, ReadTlsFiles(tls));
  std::unique_ptr<httplib::Server> library;
  if (pem.cert.empty()) {
    library = std::make_unique<httplib::Server>();
  } else {
    library = std::make_unique<httplib::SSLServer>(tls.cert.c_str(), tls.key.c_str(),
                                                   tls.ca.empty() ? nullptr : tls.ca.c_str());
  }
  auto server = std::make_unique<LibraryServer>(std::move(library), std::move(routes));
  CANVASS_RETURN_IF_ERROR(Within("cannot listen on " + address,
                                 server->Listen(address, pem.cert.empty() ? "http" : "https")));
  return server;
}

}  // namespace canvass
