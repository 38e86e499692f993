#include "common/net/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <set>

#include "absl/strings/numbers.h"
#include "common/base/status.h"

namespace canvass {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// NOT_FOUND if the name does not exist.
absl::StatusOr<AddressList> LookUpAddresses(const std::string& address) {
  CANVASS_ASSIGN_OR_RETURN(const Endpoint endpoint, ParseEndpoint(address));
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(endpoint.host.c_str(), absl::StrCat(endpoint.port).c_str(), &hints, &found);
  if (error == EAI_NONAME || error == EAI_NODATA) return absl::NotFoundError(gai_strerror(error));
  if (error != 0) return absl::UnknownError(gai_strerror(error));
  return AddressList(found, freeaddrinfo);
}

Endpoint NumericEndpoint(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

absl::StatusOr<Endpoint> ParseEndpoint(const std::string& address) {
  const size_t colon = address.rfind(':');
  Endpoint endpoint{.host = address.substr(0, colon)};
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &endpoint.port) ||
      endpoint.port < 0 || endpoint.port > 65535) {
    return Invalid("expected HOST:PORT");
  }
  std::erase_if(endpoint.host, [](char c) { return c == '[' || c == ']'; });
  return endpoint;
}

std::string HostPort(const std::string& host, int port) {
  const bool bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return absl::StrCat(bare_ipv6 ? "[" + host + "]" : host, ":", port);
}

absl::StatusOr<std::vector<std::string>> Resolve(const std::string& address) {
  const absl::StatusOr<AddressList> list = LookUpAddresses(address);
  if (absl::IsNotFound(list.status())) return std::vector<std::string>();
  CANVASS_RETURN_IF_ERROR(list.status());
  std::set<std::string> addresses;
  for (const addrinfo* entry = list->get(); entry != nullptr; entry = entry->ai_next) {
    const Endpoint endpoint = NumericEndpoint(entry->ai_addr, entry->ai_addrlen);
    addresses.insert(HostPort(endpoint.host, endpoint.port));
  }
  return std::vector(addresses.begin(), addresses.end());
}

absl::StatusOr<BoundSockets> Bind(const std::string& address) {
  CANVASS_ASSIGN_OR_RETURN(const AddressList list, LookUpAddresses(address));
  absl::Status failure = Invalid("the host has no usable address");
  BoundSockets bound;
  std::set<std::string> hosts;  // A hosts file may give one twice.
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    Descriptor own(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (own.get() < 0 ||
        !hosts.insert(NumericEndpoint(entry->ai_addr, entry->ai_addrlen).host).second)
      continue;
    const int yes = 1;
    setsockopt(own.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    // Both families have the port in the same place.
    if (bound.port > 0)
      reinterpret_cast<sockaddr_in*>(entry->ai_addr)->sin_port = htons(bound.port);
    if (bind(own.get(), entry->ai_addr, entry->ai_addrlen) != 0) {
      if (errno == EADDRINUSE) return absl::UnavailableError("the port is already in use");
      failure = absl::ErrnoToStatus(errno, "bind");
      continue;
    }
    sockaddr_storage name{};
    socklen_t size = sizeof(name);
    getsockname(own.get(), reinterpret_cast<sockaddr*>(&name), &size);
    bound.port = NumericEndpoint(reinterpret_cast<sockaddr*>(&name), size).port;
    bound.sockets.push_back(std::move(own));
  }
  if (bound.sockets.empty()) return failure;
  return bound;
}

absl::StatusOr<int> CheckBindable(const std::string& address) {
  CANVASS_ASSIGN_OR_RETURN(const BoundSockets bound, Bind(address));
  return bound.port;
}

}  // namespace canvass
