// Replaces a stored profile that real requests refute.
#pragma once

#include <vector>

#include "common/base/thread_pool.h"
#include "worker/profile/store.h"

namespace canvass {

// Schedulers correct their own copies as they go. This sees to it that the next start is right too.
class ProfileAudit {
 public:
  explicit ProfileAudit(StoredProfile stored) : stored_(std::move(stored)) {}

  // For a request that had its passes to itself. It is thread-safe, and does not block.
  void Observe(Timing timing) {
    thread_.Post([this, timing = std::move(timing)] { Weigh(timing); });
  }

 private:
  void Weigh(const Timing& timing);

  StoredProfile stored_;
  std::vector<Timing> recent_;
  ThreadPool thread_{1};  // It alone uses the other fields.
};

}  // namespace canvass
