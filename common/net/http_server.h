// A small HTTP server. It keeps the library's slow header out of other files.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/settings.h"

namespace canvass {

// Valid until the handler returns.
struct HttpRequest {
  std::string id;  // Sent back in the reply's headers.
  std::string authorization;
  // Reads and decompresses the body. OUT_OF_RANGE if that is over kMaxRequestBytes, UNIMPLEMENTED
  // for an encoding or form that is not supported, DATA_LOSS if it is corrupt or cut short.
  std::function<absl::StatusOr<std::string>()> read_body;
  // Whether the client has hung up, or the server is being destroyed.
  std::function<bool()> gone;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
};

// A reply of the form {"detail": message}.
HttpResponse HttpError(int status, std::string_view message);

// "req_" and 32 hexadecimal digits.
std::string NewRequestId();

struct HttpRoute {
  std::string method;  // "GET" or "POST". A path has one method.
  std::string path;
  std::function<HttpResponse(const HttpRequest&)> handle;  // Called on many threads.
};

// Serves until it is destroyed, with a thread for each connection.
class HttpServer {
 public:
  // `address` is "HOST:PORT". Without `tls.cert` it speaks plain HTTP.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           const TlsFiles& tls,
                                                           std::vector<HttpRoute> routes);
  virtual ~HttpServer() = default;

  // With the real port, if port 0 was asked for.
  virtual std::string url() const = 0;
};

}  // namespace canvass
