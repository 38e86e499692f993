// What the programs' flags set.
#pragma once

#include <cstdint>
#include <string>

namespace canvass {

struct ServerSettings {
  std::string address;  // "HOST:PORT" or "unix:PATH". Port 0 takes any free one.
  int ready_fd = -1;    // If set, gets one line with the address once the server can answer.
};

struct WorkerSettings {
  std::string model = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
  std::string device = "auto";
  std::string dtype = "auto";
  int threads = 0;          // 0 means DefaultThreads().
  int64_t cache_bytes = 0;  // 0 means DefaultCacheBytes().
  int pass_tokens = 1024;
  bool plain_kernels = false;
};

struct RequestLimits {
  int max_options = 255;
  int max_request_tokens = 262144;
};

inline constexpr int kMaxRequestBytes = 32 << 20;
inline constexpr int kMaxWorkerMessageBytes = 256 << 20;
// How long a stopping server lets calls in progress run on.
inline constexpr int kDrainSeconds = 30;

// A host and port as one address, with brackets round an IPv6 host.
inline std::string HostPort(const std::string& host, int port) {
  const bool bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  return (bare_ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

}  // namespace canvass
