// Shares a fixed amount of memory among the calls in progress.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace canvass {

// An account may hold at most three times what it leaves free. So however many ask for much, there
// is room for one that asks for less. It is thread-safe, and must outlive its leases.
class MemoryBudget {
 public:
  // What one call holds.
  class Lease {
   public:
    Lease(MemoryBudget& budget, std::string account)
        : budget_(budget), account_(std::move(account)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { Set(0); }

    // Takes `bytes` more, or refuses with Overloaded(). No lease counts for more than a lone
    // account may hold, so an idle server takes any request that is within the limits.
    absl::Status Take(int64_t bytes);
    // Holds `bytes` from now on, whether or not there is room.
    void Set(int64_t bytes);
    int64_t bytes() const;

   private:
    void Change(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(budget_.mutex_);

    MemoryBudget& budget_;
    const std::string account_;
    int64_t bytes_ ABSL_GUARDED_BY(budget_.mutex_) = 0;
  };

  explicit MemoryBudget(int64_t bytes) : limit_(bytes) {}

  int64_t limit() const { return limit_; }
  int64_t used() const;

 private:
  const int64_t limit_;
  mutable absl::Mutex mutex_;
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int64_t> held_ ABSL_GUARDED_BY(mutex_);  // By account.
};

}  // namespace canvass
