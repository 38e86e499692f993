// Who may reach a server: the rules that keep one without keys closed.
#pragma once

#include <string>
#include <vector>

#include "common/base/watched_file.h"
#include "common/config/settings.h"
#include "common/net/api_keys.h"

namespace canvass {

// Refuses to let a server listen on `address` if other machines could then call it unchecked. Makes
// the key file, if the settings ask for that.
absl::Status PrepareAccess(const ServerSettings& settings, const std::string& address);

// The server's key file. `keys` must outlive it.
WatchedFile WatchKeys(const ServerSettings& settings, ApiKeys& keys);

// Keeps the pages of other sites from using a server through a visitor's browser.
class BrowserPolicy {
 public:
  // The headers of a request, each empty if absent.
  struct Request {
    std::string_view host, origin, fetch_site, fetch_mode;
  };

  BrowserPolicy(const ServerSettings& settings, const std::string& address);

  // PERMISSION_DENIED, with the flag that would let it in.
  absl::Status Check(const Request& request) const;
  // Whether pages from there may read replies.
  bool AllowsOrigin(std::string_view origin) const;

 private:
  bool IsOwnHost(std::string_view host) const;

  bool keyless_;      // A key is proof enough, since no browser sends one unasked.
  bool checks_host_;  // Another site can point its own name at loopback.
  std::string own_host_;
  std::vector<std::string> origins_;
};

}  // namespace canvass
