// A thread for each connection of a server.
#pragma once

#include <functional>
#include <future>
#include <system_error>
#include <utility>
#include <vector>

namespace canvass {

// Not thread-safe. Its destructor waits for them all.
class ConnectionThreads {
 public:
  static constexpr size_t kMaxConnections = 2048;

  // False if there are too many already.
  bool Start(std::function<void()> serve) {
    std::erase_if(connections_, [](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= kMaxConnections) return false;
    try {
      // The future lingers, and must not keep what `serve` holds.
      connections_.push_back(std::async(std::launch::async, [serve = std::move(serve)]() mutable {
        std::exchange(serve, nullptr)();
      }));
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void Join() { connections_.clear(); }

 private:
  std::vector<std::future<void>> connections_;
};

}  // namespace canvass
