// Counts a server's calls in progress, so that it can stop without dropping any.
#pragma once

#include <memory>
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/time.h"

namespace canvass {

// It is thread-safe, and must outlive its permits.
class CallGate {
 public:
  struct Leave {
    void operator()(CallGate* gate) const {
      const absl::MutexLock lock(gate->mutex_);
      --gate->calls_;
    }
  };
  // The call is in progress for as long as this exists.
  using Permit = std::unique_ptr<CallGate, Leave>;

  // UNAVAILABLE once Drain() has begun.
  absl::StatusOr<Permit> Enter() {
    const absl::MutexLock lock(mutex_);
    if (closed_) return absl::UnavailableError("the server is stopping; try another");
    ++calls_;
    return Permit(this);
  }

  // Lets no more calls in, and waits for those inside. Returns how many are left after `timeout`.
  int Drain(Clock::duration timeout) {
    const absl::MutexLock lock(mutex_);
    closed_ = true;
    const auto idle = [this] { return calls_ == 0; };
    mutex_.AwaitWithTimeout(absl::Condition(&idle), absl::FromChrono(timeout));
    return calls_;
  }

 private:
  absl::Mutex mutex_;
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace canvass
