#include "common/net/http_server.h"

#include <boost/asio/steady_timer.hpp>
#include <thread>
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/net/address.h"
#include "common/net/http_connection.h"
#include "common/net/tls.h"

namespace canvass {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

class AsioServer final : public HttpServer {
 public:
  AsioServer(std::vector<HttpRoute> routes, BrowserPolicy browsers)
      : site_{std::move(routes), std::move(browsers)} {}

  // A server that cannot be stopped must end the program.
  // NOLINTNEXTLINE(bugprone-exception-escape)
  ~AsioServer() override {
    asio::post(context_, [this] {
      site_.stopping = true;
      acceptor_.close();
      for (HttpConnection* connection : site_.connections) connection->Stop();
    });
  }

  // Throws what Boost does.
  void Listen(const Endpoint& wanted, const TlsFiles& files) {
    if (!files.cert.empty()) {
      asio::ssl::context& tls = site_.tls.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
      SSL_CTX_set_session_id_context(tls.native_handle(),
                                     reinterpret_cast<const unsigned char*>("canvass"), 7);
      tls.use_certificate_chain_file(files.cert);
      tls.use_private_key_file(files.key, asio::ssl::context::pem);
      if (!files.ca.empty()) tls.load_verify_file(files.ca);
      if (!files.ca.empty())
        tls.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
    }
    acceptor_ = tcp::acceptor(
        context_, *tcp::resolver(context_)
                       .resolve(wanted.host, absl::StrCat(wanted.port), tcp::resolver::passive)
                       .begin());
    url_ = absl::StrCat(site_.tls ? "https://" : "http://",
                        HostPort(wanted.host, acceptor_.local_endpoint().port()));
    Accept();
    thread_ = std::jthread([this] { context_.run(); });
  }

  std::string url() const override { return url_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](ErrorCode error, tcp::socket socket) {
      if (site_.stopping) return;
      if (!error) {
        ServeConnection(site_, std::move(socket));
        return Accept();
      }
      // It is out of descriptors or memory, and trying again at once would spin.
      pause_.expires_after(std::chrono::milliseconds(50));
      pause_.async_wait([this](ErrorCode /*cancelled*/) { Accept(); });
    });
  }

  HttpSite site_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  std::string url_;
  std::jthread thread_;
};

}  // namespace

HttpResponse HttpError(int status, std::string_view message) {
  return {.status = status, .body = R"({"detail":)" + JsonString(message) + "}"};
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              const ServerSettings& settings,
                                                              std::vector<HttpRoute> routes) {
  const std::string failure = "cannot listen on " + address;
  CANVASS_RETURN_IF_ERROR(ReadTlsFiles(settings.tls).status());
  CANVASS_RETURN_IF_ERROR(Within(failure, CheckBindable(address).status()));
  auto server = std::make_unique<AsioServer>(std::move(routes), BrowserPolicy(settings, address));
  try {
    server->Listen(*ParseEndpoint(address), settings.tls);
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(absl::StrCat(failure, ": ", error.code().message()));
  }
  return server;
}

}  // namespace canvass
