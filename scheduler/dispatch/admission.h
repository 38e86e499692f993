// Bounds the work that has been admitted and not yet finished, and shares that room among accounts.
#pragma once

#include <list>
#include <map>
#include <string>

#include "common/config/settings.h"

namespace canvass {

// The queue of one model. It is not thread-safe.
//
// Work that does not fit waits, and room goes first to the account that holds the least for its
// weight. An account that stays within its share of the limits need not wait for another to give
// room back, as long as the queue is within twice the limits.
class AdmissionQueue {
 public:
  struct Claim {
    std::string account;
    double weight = 1;
    int64_t tokens = 0;
    bool background = false;  // It is admitted only into the first half of each limit.

    // The queue sets the rest.
    bool admitted = false;
    // It counts for at most half of the limit, so that any can run and none shuts out the rest.
    int64_t counted = 0;
    int64_t arrival = 0;
    std::list<Claim*>::iterator place;
  };
  struct Depth {
    int64_t tokens = 0;
    int requests = 0;
    int waiting = 0;  // Requests that are not yet admitted.
  };
  // What would be served before a new claim is done, if each account had its share.
  struct Ahead {
    double admitted_share = 1;  // Of the work that has been admitted.
    double waiting_tokens = 0;
  };

  // The claim must stay where it is until it is removed.
  void Add(Claim& claim);
  void Remove(Claim& claim);
  // Admits the claim whose turn it is, if there is room. Otherwise it returns null.
  Claim* AdmitNext(const QueueLimits& limits);

  Ahead AheadOf(const Claim& claim) const;
  Depth depth() const;

 private:
  // The live or the background work of one account.
  struct Flow {
    double weight = 1;
    std::list<Claim*> waiting;
    int64_t waiting_tokens = 0, admitted_tokens = 0, counted_tokens = 0;
    int admitted = 0;
  };

  std::map<std::pair<bool, std::string>, Flow> flows_;
  int64_t arrivals_ = 0;
};

}  // namespace canvass
