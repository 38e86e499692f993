// Remembers how much of the recent passes each account has had.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "worker/engine/batch_policy.h"

namespace canvass {

// This is the clock of self-clocked fair queueing, with one for each lane. In a lane, the account
// that has just had the most has a lead of 0, and so has one that arrives. It is not thread-safe.
class FairShares {
 public:
  // Sets `lead` and `yields` in all of the engine's sequences, and forgets the accounts that have
  // none. An account with more than a pass of short work yields for a while after another has had
  // very little, since that one's next request will have to wait for the pass in progress.
  void Recall(std::span<SequenceState> sequences, int pass_tokens);
  // Counts a pass in which those sequences had `tokens` each. Nobody saves up more than a pass.
  void Count(std::span<const SequenceState> sequences, std::span<const int> tokens,
             int pass_tokens);

 private:
  using Key = std::tuple<bool, Lane, std::string>;
  static Key KeyOf(const SequenceState& one) {
    return {one.background, one.lane, std::string(one.account)};
  }

  std::map<Key, double> leads_;
  std::string light_account_;
  int passes_to_yield_ = 0;
};

}  // namespace canvass
