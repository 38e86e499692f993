// Holds accounts to their tokens a minute.
#pragma once

#include <algorithm>
#include <map>

#include "common/base/time.h"
#include "common/net/api_keys.h"

namespace canvass {

// An account may spend a minute's tokens at once. A request starts while it has any left, and may
// put it in debt. It is not thread-safe.
class Rates {
 public:
  // The time from which the account's next request may start.
  Clock::time_point NextStart(const Account& account, Clock::time_point now) const {
    const auto found = paid_off_.find(account.id);
    if (account.tokens_per_minute == 0 || found == paid_off_.end()) return now;
    return std::max(now, found->second - std::chrono::minutes(1));
  }

  void Spend(const Account& account, int64_t tokens, Clock::time_point now) {
    if (account.tokens_per_minute == 0) return;
    Clock::time_point& paid_off = paid_off_.try_emplace(account.id, now).first->second;
    paid_off =
        std::max(paid_off, now) + FromSeconds(60.0 * static_cast<double>(tokens) /
                                              static_cast<double>(account.tokens_per_minute));
  }

 private:
  std::map<std::string, Clock::time_point> paid_off_;  // When each has its whole minute again.
};

}  // namespace canvass
