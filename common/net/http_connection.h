// One connection of an HTTP server. Only the server's thread uses what is here.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <list>
#include <set>

#include "common/base/resources.h"
#include "common/net/access.h"
#include "common/net/http_server.h"

namespace canvass {

class HttpConnection {
 public:
  virtual ~HttpConnection() = default;

  // Ends it, though a reply that is owed is still sent.
  virtual void Stop() = 0;
};

// What the connections of one server share.
struct HttpSite {
  // Connections that wait for their clients, oldest first. One too many closes the oldest.
  struct Lobby {
    size_t capacity;
    std::list<HttpConnection*> connections;
  };

  std::vector<HttpRoute> routes;
  BrowserPolicy browsers;
  std::optional<boost::asio::ssl::context> tls;
  std::set<HttpConnection*> connections;
  // Those between two requests are kept apart, so that new ones cannot push them out.
  Lobby unproven{std::min<size_t>(1024, RaiseFileLimit() / 8)};
  Lobby between_requests{2 * unproven.capacity};
  bool stopping = false;
};

// Returns at once. `site` must outlive the connection.
void ServeConnection(HttpSite& site, boost::asio::ip::tcp::socket socket);

}  // namespace canvass
