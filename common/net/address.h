// Network addresses written as "HOST:PORT".
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/file.h"

namespace canvass {

struct Endpoint {
  std::string host;  // Without brackets.
  int port = 0;
};

absl::StatusOr<Endpoint> ParseEndpoint(const std::string& address);

// With brackets round an IPv6 host.
std::string HostPort(const std::string& host, int port);

// Each numeric address that the name has now, sorted. Empty if the name does not exist.
absl::StatusOr<std::vector<std::string>> Resolve(const std::string& address);

struct BoundSockets {
  std::vector<Descriptor> sockets;  // They do not block.
  int port = 0;
};

// Binds each address of the host to one port: a free one, if it was 0. UNAVAILABLE if it is in use.
absl::StatusOr<BoundSockets> Bind(const std::string& address);
// The port that Bind() would give.
absl::StatusOr<int> CheckBindable(const std::string& address);

}  // namespace canvass
