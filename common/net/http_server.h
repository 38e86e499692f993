// A small HTTP/1.1 server. It keeps Boost's slow headers out of other files.
#pragma once

#include <memory>
#include <vector>
#include "common/config/settings.h"
#include "common/net/incoming_call.h"

namespace canvass {

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
};

// A reply of the form {"detail": message}.
HttpResponse HttpError(int status, std::string_view message);

class HttpCall : public IncomingCall {
 public:
  // It must be called once, and does not block.
  virtual void Reply(HttpResponse response) = 0;
};

struct HttpRoute {
  std::string method;  // "GET" or "POST". A path has one method.
  std::string path;
  std::function<void(const std::shared_ptr<HttpCall>&)> handle;
};

// One thread serves all connections.
class HttpServer {
 public:
  // `address` is "HOST:PORT". Without a certificate in `settings` it speaks plain HTTP.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           const ServerSettings& settings,
                                                           std::vector<HttpRoute> routes);
  // It cancels the calls in progress, and waits for their replies.
  virtual ~HttpServer() = default;

  // With the real port, if port 0 was asked for.
  virtual std::string url() const = 0;
};

}  // namespace canvass
