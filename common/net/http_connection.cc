#include "common/net/http_connection.h"

#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/net/address.h"
#include "common/net/content_encoding.h"

namespace canvass {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

// This is longer than clients and proxies keep an idle connection.
constexpr auto kIdleTimeout = 75s;
constexpr auto kStallTimeout = 5s;
// A refused body of up to this size is read and dropped, so that its sender gets to see the reply.
constexpr size_t kMaxSkippedBytes = size_t{1} << 30;
constexpr size_t kMaxHeaderBytes = 32 << 10;

// It reads one request at a time. A read is always outstanding, so that a hang-up is seen at once.
class Connection final : public HttpConnection, public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpSite& site, tcp::socket socket)
      : site_(site), socket_(std::move(socket)), timer_(socket_.get_executor()) {
    site_.connections.insert(this);
  }
  ~Connection() override {
    WaitIn(nullptr);
    site_.connections.erase(this);
  }

  void Start() {
    ErrorCode ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    const tcp::endpoint peer = socket_.remote_endpoint(ignored);
    peer_ = HostPort(peer.address().to_string(), peer.port());
    WaitIn(&site_.unproven);
    if (!site_.tls) return NextRequest();
    CloseAfter(kStallTimeout);
    tls_.emplace(socket_, *site_.tls)
        .async_handshake(asio::ssl::stream_base::server,
                         [self = shared_from_this()](ErrorCode error) {
                           error ? self->Close() : self->NextRequest();
                         });
  }

  void Stop() override {
    if (phase_ != Phase::kHandling && phase_ != Phase::kReplying) return Close();
    cancellation_.request_stop();
  }

 private:
  enum class Phase { kHeader, kBody, kHandling, kReplying, kSkipping };
  using Parser = http::request_parser<http::basic_dynamic_body<boost::beast::flat_buffer>>;

  // It passes what it is told on to the server's thread.
  struct Call final : HttpCall {
    void Receive(std::function<void()> arrived) override {
      asio::post(executor, [this, self = connection, arrived = std::move(arrived)] {
        self->ReceiveBody(*this, arrived);
      });
    }
    absl::StatusOr<std::string> TakeBody(size_t most_bytes) override {
      CANVASS_RETURN_IF_ERROR(connection->body_fault_);
      return DecodeBody(encoding, connection->body_, most_bytes, *this);
    }
    void Reply(HttpResponse response) override {
      KeepOnlyReply(response.body.size());
      asio::post(executor, [self = std::move(connection), response = std::move(response), id = id,
                            memory = std::move(memory)] {
        self->reply_memory_ = memory;
        self->Send(response, id);
      });
      executor = {};
    }

    std::shared_ptr<Connection> connection;
    asio::any_io_executor executor;  // It keeps the server's thread running.
    std::string encoding;
  };

  // Null stands for none.
  void WaitIn(HttpSite::Lobby* lobby) {
    if (lobby_ != nullptr) lobby_->connections.erase(place_);
    lobby_ = lobby;
    if (lobby == nullptr) return;
    place_ = lobby->connections.insert(lobby->connections.end(), this);
    if (lobby->connections.size() > lobby->capacity) lobby->connections.front()->Stop();
  }

  void NextRequest() {
    if (site_.stopping) return Close();
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(UINT64_MAX);
    body_fault_ = absl::OkStatus();
    phase_ = Phase::kHeader;
    Proceed();
  }

  // Uses what has been read, and asks for more.
  void Proceed() {
    if (phase_ == Phase::kHeader) ParseHeader();
    if (phase_ == Phase::kBody) ParseBody();
    if (phase_ == Phase::kSkipping) {
      skipped_bytes_ += std::exchange(input_, {}).size();
      CloseAfter(kStallTimeout);
    }
    const bool owed = phase_ == Phase::kHandling || phase_ == Phase::kReplying;
    if ((ended_ && !owed) || skipped_bytes_ > kMaxSkippedBytes) return Close();
    if (ended_ || (owed && input_.size() > kMaxHeaderBytes) || std::exchange(reading_, true))
      return;
    block_.resize(phase_ == Phase::kBody || phase_ == Phase::kSkipping ? 16 << 10 : 2048);
    block_.shrink_to_fit();
    input_.shrink_to_fit();
    auto read = [self = shared_from_this()](ErrorCode error, size_t size) {
      self->reading_ = false;
      self->input_.append(self->block_, 0, size);
      self->ended_ = error.failed();
      if (self->ended_) self->cancellation_.request_stop();
      self->Proceed();
    };
    tls_ ? tls_->async_read_some(asio::buffer(block_), std::move(read))
         : socket_.async_read_some(asio::buffer(block_), std::move(read));
  }

  // Returns false if the input is not HTTP.
  bool Parse() {
    ErrorCode error;
    if (!input_.empty() && !parser_->is_done())
      input_.erase(0, parser_->put(asio::buffer(input_), error));
    return !error || (error == http::error::need_more && input_.size() <= kMaxHeaderBytes);
  }

  void ParseHeader() {
    const bool fine = Parse();
    CloseAfter(parser_->got_some() ? kStallTimeout : kIdleTimeout);
    if (parser_->got_some() && lobby_ == &site_.between_requests) WaitIn(&site_.unproven);
    if (fine && !parser_->is_header_done()) return;
    timer_.cancel();
    WaitIn(nullptr);
    phase_ = Phase::kHandling;
    const auto call = std::make_shared<Call>();
    call->connection = shared_from_this();
    call->executor =
        asio::prefer(socket_.get_executor(), asio::execution::outstanding_work.tracked);
    cancellation_ = call->cancellation;
    if (!fine) return call->Reply(HttpError(400, "Bad Request"));

    const auto& request = parser_->get();
    call->peer = peer_;
    call->authorization = request[http::field::authorization];
    call->traceparent = request["traceparent"];
    call->OfferId(request["x-request-id"]);
    for (auto [at, end] = request.equal_range(http::field::content_encoding); at != end; ++at)
      absl::StrAppend(&call->encoding, call->encoding.empty() ? "" : ", ",
                      absl::AsciiStrToLower(at->value()));
    Route(call);
  }

  void Route(const std::shared_ptr<Call>& call) {
    const auto& request = parser_->get();
    const absl::Status allowed =
        site_.browsers.Check({request[http::field::host], request[http::field::origin],
                              request["Sec-Fetch-Site"], request["Sec-Fetch-Mode"]});
    if (!allowed.ok()) return call->Reply(HttpError(403, allowed.message()));
    const std::string_view target = request.target();
    const auto route =
        std::ranges::find(site_.routes, target.substr(0, target.find('?')), &HttpRoute::path);
    if (route == site_.routes.end()) return call->Reply(HttpError(404, "Not Found"));
    if (route->method == (request.method() == http::verb::head ? "GET" : request.method_string()))
      return route->handle(call);
    if (request.method() == http::verb::options &&
        site_.browsers.AllowsOrigin(request[http::field::origin])) {
      return call->Reply({.content_type = "text/plain",
                          .headers = {{"Access-Control-Allow-Methods", route->method},
                                      {"Access-Control-Allow-Headers", "authorization, *"},
                                      {"Access-Control-Max-Age", "600"}}});
    }
    HttpResponse refusal = HttpError(405, "Method Not Allowed");
    refusal.headers = {{"Allow", route->method}};
    call->Reply(std::move(refusal));
  }

  void ReceiveBody(const Call& call, const std::function<void()>& arrived) {
    const auto& request = parser_->get();
    if (absl::StartsWithIgnoreCase(request[http::field::content_type], "multipart/"))
      body_fault_ =
          absl::UnimplementedError("images are not supported, nor are multipart bodies; send JSON");
    if (parser_->content_length().value_or(0) > kMaxRequestBytes) body_fault_ = BodyTooLarge();
    if (body_fault_.ok() && absl::EqualsIgnoreCase(request[http::field::expect], "100-continue"))
      Write("HTTP/1.1 100 Continue\r\n\r\n");
    arrived_ = arrived;
    receiver_ = &call;
    phase_ = Phase::kBody;
    parser_->eager(true);
    Proceed();
  }

  void ParseBody() {
    if (body_fault_.ok() && (!Parse() || (ended_ && !parser_->is_done())))
      body_fault_ = absl::DataLossError("the body is cut short");
    boost::beast::flat_buffer& piece = parser_->get().body();
    if (body_.size() + piece.size() > kMaxRequestBytes) body_fault_ = BodyTooLarge();
    if (body_fault_.ok()) body_fault_ = receiver_->TakeMemory(piece.size());
    if (body_fault_.ok()) body_.append(static_cast<const char*>(piece.data().data()), piece.size());
    piece.clear();
    const bool more = body_fault_.ok() && !parser_->is_done();
    WaitIn(more ? &site_.unproven : nullptr);
    if (more) return CloseAfter(kStallTimeout);
    timer_.cancel();
    phase_ = Phase::kHandling;
    std::exchange(arrived_, nullptr)();
  }

  void Send(const HttpResponse& response, const std::string& id) {
    std::string().swap(body_);
    // A client that kept its connection would stay with a stopping server until it is refused.
    keep_alive_ = parser_->is_done() && parser_->keep_alive() && !WaitForStop(0ms);
    std::string text = absl::StrCat(
        "HTTP/1.1 ", response.status, " ",
        std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
        "\r\nContent-Type: ", response.content_type, "\r\nContent-Length: ", response.body.size(),
        "\r\nConnection: ", keep_alive_ ? "keep-alive" : "close", "\r\nx-request-id: ", id,
        "\r\nx-typesafe-request-id: ", id, "\r\n");
    if (const std::string_view origin = parser_->get()[http::field::origin];
        site_.browsers.AllowsOrigin(origin)) {
      absl::StrAppend(&text, "Access-Control-Allow-Origin: ", origin,
                      "\r\nAccess-Control-Expose-Headers: *\r\nVary: Origin\r\n");
    }
    for (const auto& [name, value] : response.headers)
      absl::StrAppend(&text, name, ": ", value, "\r\n");
    text += "\r\n";
    if (parser_->get().method() != http::verb::head) text += response.body;
    phase_ = Phase::kReplying;
    Write(std::move(text));
  }

  void Write(std::string text) {
    output_.push_back(std::move(text));
    if (output_.size() == 1) WriteFrom(0);
  }

  void WriteFrom(size_t offset) {
    if (phase_ == Phase::kReplying) CloseAfter(kStallTimeout);
    auto written = [self = shared_from_this(), offset](ErrorCode error, size_t size) {
      if (error) return self->Close();
      if (offset + size < self->output_.front().size()) return self->WriteFrom(offset + size);
      self->output_.pop_front();
      if (!self->output_.empty()) return self->WriteFrom(0);
      if (self->phase_ == Phase::kReplying) self->EndReply();
    };
    const auto rest = asio::buffer(output_.front()) + offset;
    tls_ ? tls_->async_write_some(rest, std::move(written))
         : socket_.async_write_some(rest, std::move(written));
  }

  void EndReply() {
    reply_memory_.reset();
    WaitIn(keep_alive_ ? &site_.between_requests : &site_.unproven);
    if (keep_alive_) return NextRequest();
    if (parser_->is_done() || site_.stopping) return Close();
    phase_ = Phase::kSkipping;
    Proceed();
  }

  void CloseAfter(Clock::duration time) {
    timer_.expires_after(time);
    timer_.async_wait([self = shared_from_this()](ErrorCode cancelled) {
      if (!cancelled) self->Close();
    });
  }

  // What is outstanding then fails, and lets go of this.
  void Close() {
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    WaitIn(nullptr);
    timer_.cancel();
  }

  HttpSite& site_;
  HttpSite::Lobby* lobby_ = nullptr;
  std::list<HttpConnection*>::iterator place_;  // In that lobby.
  std::string peer_;
  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  asio::steady_timer timer_;
  std::string block_, input_;
  std::list<std::string> output_;
  bool reading_ = false;
  bool ended_ = false;  // Whether nothing more can be read.
  size_t skipped_bytes_ = 0;

  // Of the present request:
  Phase phase_ = Phase::kHeader;
  std::optional<Parser> parser_;
  std::stop_source cancellation_;
  std::function<void()> arrived_;
  const Call* receiver_ = nullptr;  // It lives at least until `arrived_` is called.
  std::shared_ptr<MemoryBudget::Lease> reply_memory_;
  std::string body_;  // Once it has arrived, this and its fault belong to the handler.
  absl::Status body_fault_;
  bool keep_alive_ = false;
};

}  // namespace

void ServeConnection(HttpSite& site, tcp::socket socket) {
  std::make_shared<Connection>(site, std::move(socket))->Start();
}

}  // namespace canvass
