// Counts a server's calls in progress, so that it can stop without dropping any.
#pragma once

#include <condition_variable>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/time.h"

namespace canvass {

// Thread-safe.
class CallGate {
 public:
  // Runs `call`, or returns UNAVAILABLE once Drain() has begun.
  absl::Status Pass(absl::FunctionRef<absl::Status()> call) {
    {
      const std::scoped_lock lock(mutex_);
      if (closed_) return absl::UnavailableError("the server is stopping; try another");
      ++calls_;
    }
    const absl::Cleanup leave = [this] {
      const std::scoped_lock lock(mutex_);
      if (--calls_ == 0) idle_.notify_all();
    };
    return call();
  }

  // Lets no more calls in, and waits for those inside. Returns how many are left after `timeout`.
  int Drain(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    closed_ = true;
    idle_.wait_for(lock, timeout, [this] { return calls_ == 0; });
    return calls_;
  }

  bool closed() const {
    const std::scoped_lock lock(mutex_);
    return closed_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable idle_;
  int calls_ = 0;
  bool closed_ = false;
};

}  // namespace canvass
