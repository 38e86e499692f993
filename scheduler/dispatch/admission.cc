#include "scheduler/dispatch/admission.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace canvass {

void AdmissionQueue::Add(Claim& claim) {
  Flow& flow = flows_[{claim.background, claim.account}];
  flow.weight = claim.weight;
  flow.waiting_tokens += claim.tokens;
  claim.arrival = ++arrivals_;
  claim.place = flow.waiting.insert(flow.waiting.end(), &claim);
}

void AdmissionQueue::Remove(Claim& claim) {
  const auto found = flows_.find({claim.background, claim.account});
  Flow& flow = found->second;
  if (claim.admitted) {
    --flow.admitted;
    flow.admitted_tokens -= claim.tokens;
    flow.counted_tokens -= claim.counted;
  } else {
    flow.waiting.erase(claim.place);
    flow.waiting_tokens -= claim.tokens;
  }
  if (flow.admitted == 0 && flow.waiting.empty()) flows_.erase(found);
}

AdmissionQueue::Claim* AdmissionQueue::AdmitNext(const QueueLimits& limits) {
  const auto rank = [](const Flow* flow) {
    const Claim& next = *flow->waiting.front();
    return std::tuple(next.background, static_cast<double>(flow->counted_tokens) / flow->weight,
                      next.arrival);
  };
  Depth total;
  double weights = 0;
  std::vector<Flow*> candidates;
  for (auto& [key, flow] : flows_) {
    // The limit may have fallen since its work came in.
    total.tokens += std::min(flow.counted_tokens, limits.max_tokens);
    total.requests += flow.admitted;
    weights += key.first ? 0 : flow.weight;
    if (!flow.waiting.empty()) candidates.push_back(&flow);
  }
  if (candidates.empty()) return nullptr;

  const auto counted = [&](const Flow* flow) {
    return std::min(flow->waiting.front()->tokens, limits.max_tokens / 2);
  };
  const auto fits = [&](const Flow* flow, const Depth& beside, double part) {
    return static_cast<double>(beside.tokens + counted(flow)) <=
               part * static_cast<double>(limits.max_tokens) &&
           beside.requests + (flow->waiting.front()->background ? 0.5 : 1) <=
               part * limits.max_requests;
  };
  const Flow* due = *std::ranges::min_element(candidates, {}, rank);
  std::erase_if(candidates, [&](const Flow* flow) {
    const bool background = flow->waiting.front()->background;
    if (flow == due && fits(flow, total, background ? 0.5 : 1)) return false;
    return background || !fits(flow, total, 2) ||
           !fits(flow, {flow->counted_tokens, flow->admitted}, flow->weight / weights);
  });
  if (candidates.empty()) return nullptr;

  Flow& flow = **std::ranges::min_element(candidates, {}, rank);
  Claim& claim = *flow.waiting.front();
  claim.counted = counted(&flow);
  claim.admitted = true;
  flow.waiting.pop_front();
  flow.waiting_tokens -= claim.tokens;
  flow.admitted_tokens += claim.tokens;
  flow.counted_tokens += claim.counted;
  ++flow.admitted;
  return &claim;
}

AdmissionQueue::Ahead AdmissionQueue::AheadOf(const Claim& claim) const {
  const auto backlog = [](const Flow& flow) {
    return static_cast<double>(flow.admitted_tokens + flow.waiting_tokens);
  };
  const auto own = flows_.find({claim.background, claim.account});
  const double rounds =
      (static_cast<double>(claim.tokens) + (own == flows_.end() ? 0 : backlog(own->second))) /
      claim.weight;
  double admitted = 0;
  double admitted_ahead = 0;
  Ahead ahead;
  for (const auto& [key, flow] : flows_) {
    if (key.first && !claim.background) continue;
    const double served = key.first == claim.background
                              ? std::min(backlog(flow), rounds * flow.weight)
                              : backlog(flow);
    const auto inside = static_cast<double>(flow.admitted_tokens);
    admitted += inside;
    admitted_ahead += std::min(served, inside);
    ahead.waiting_tokens += std::max(0.0, served - inside);
  }
  if (admitted > 0) ahead.admitted_share = admitted_ahead / admitted;
  return ahead;
}

AdmissionQueue::Depth AdmissionQueue::depth() const {
  Depth depth;
  for (const auto& [key, flow] : flows_) {
    depth.tokens += flow.counted_tokens;
    depth.requests += flow.admitted;
    depth.waiting += static_cast<int>(flow.waiting.size());
  }
  return depth;
}

}  // namespace canvass
