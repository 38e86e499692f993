#include "common/net/memory_budget.h"

#include "common/net/overload.h"

namespace canvass {

int64_t MemoryBudget::used() const {
  const absl::MutexLock lock(mutex_);
  return used_;
}

absl::Status MemoryBudget::Lease::Take(int64_t bytes) {
  const absl::MutexLock lock(budget_.mutex_);
  bytes = std::min(bytes, budget_.limit_ / 4 * 3 - bytes_);
  if (bytes <= 0) return absl::OkStatus();
  const auto held = budget_.held_.find(account_);
  const int64_t own = bytes + (held == budget_.held_.end() ? 0 : held->second);
  if (own > 3 * (budget_.limit_ - budget_.used_ - bytes))
    return Overloaded("memory", "this caller has its share of the memory for requests", 500);
  Change(bytes);
  return absl::OkStatus();
}

void MemoryBudget::Lease::Set(int64_t bytes) {
  const absl::MutexLock lock(budget_.mutex_);
  Change(bytes - bytes_);
}

int64_t MemoryBudget::Lease::bytes() const {
  const absl::MutexLock lock(budget_.mutex_);
  return bytes_;
}

void MemoryBudget::Lease::Change(int64_t bytes) {
  bytes_ += bytes;
  budget_.used_ += bytes;
  budget_.held_[account_] += bytes;
  if (budget_.held_[account_] == 0) budget_.held_.erase(account_);
}

}  // namespace canvass
