#include "worker/engine/fair_shares.h"

#include <algorithm>

namespace canvass {

void FairShares::Recall(std::span<SequenceState> sequences, int pass_tokens) {
  std::map<std::string_view, int64_t> short_tokens;
  for (const SequenceState& one : sequences) {
    if (!one.background && one.lane == Lane::kShortPrefill)
      short_tokens[one.account] += one.tokens_left;
  }
  passes_to_yield_ = std::max(0, passes_to_yield_ - 1);
  for (const auto& [account, tokens] : short_tokens) {
    if (tokens > pass_tokens / 4) continue;
    light_account_ = account;
    passes_to_yield_ = kInteractivePasses;
  }

  std::map<Key, double> present;
  for (SequenceState& one : sequences) {
    const Key key = KeyOf(one);
    one.lead = present[key] = leads_[key];
    one.yields = passes_to_yield_ > 0 && one.account != light_account_ &&
                 short_tokens[one.account] > pass_tokens;
  }
  leads_ = std::move(present);
}

void FairShares::Count(std::span<const SequenceState> sequences, std::span<const int> tokens,
                       int pass_tokens) {
  std::map<std::pair<bool, Lane>, double> clocks;
  for (size_t i = 0; i < sequences.size(); ++i) {
    const SequenceState& one = sequences[i];
    double& lead = leads_[KeyOf(one)];
    lead = std::max(lead, -pass_tokens / one.weight) + tokens[i] / one.weight;
    double& clock = clocks[{one.background, one.lane}];
    clock = std::max(clock, lead);
  }
  for (auto& [key, lead] : leads_) lead -= clocks[{std::get<0>(key), std::get<1>(key)}];
}

}  // namespace canvass
