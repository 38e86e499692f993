#include "scheduler/dispatch/live_profile.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace canvass {
namespace {

// How much of a timing's error is put down to each cause.
struct Blame {
  double speed;      // The machine is faster or slower: every term of every strategy.
  double terms;      // The terms that took this request's time, in every strategy.
  double own_terms;  // Those terms in this family alone.
};
constexpr Blame kUsualBlame = {.speed = 0.15, .terms = 0.1, .own_terms = 0.05};
// The other strategies have kept up with the machine, so the error is this one's.
constexpr Blame kStaleBlame = {.speed = 0, .terms = 0, .own_terms = 0.5};

}  // namespace

void LiveProfile::Commit(Choice& choice) {
  ++requests_;
  const Choice::Candidate best = choice.chosen();
  spare_ms_ += kRemeasureShare * best.predicted_ms;
  const bool free =
      choice.reason == Choice::Reason::kFastest || choice.reason == Choice::Reason::kTie;
  for (size_t i = 0; i < choice.candidates.size() && free; ++i) {
    const Choice::Candidate& other = choice.candidates[i];
    const double extra_ms = std::max(0.0, other.latency_ms() - best.latency_ms());
    const int due = extra_ms <= 0.1 * best.predicted_ms ? kStaleRequests : 8 * kStaleRequests;
    if (other.family == best.family || requests_ - last_sent_[other.family] < due ||
        extra_ms > spare_ms_)
      continue;
    spare_ms_ -= extra_ms;
    choice.index = i;
    choice.reason = Choice::Reason::kRemeasure;
    break;
  }
  last_sent_[choice.chosen().family] = requests_;
}

void LiveProfile::Observe(const std::string& strategy, const Shape& shape, double own_ms,
                          double share) {
  const auto observed = std::ranges::find(profile_.strategies, strategy, &StrategyCost::name);
  if (observed == profile_.strategies.end() || !(own_ms > 0 && share > 0) ||
      shape.computed_tokens() == 0)
    return;
  share = std::min(share, 1.0);
  Terms parts = observed->Amounts(shape);
  parts[kPerRequest] *= share;
  parts[kPerPass] *= share;
  for (int i = 0; i < kNumTerms; ++i) parts[i] *= observed->ms[i];
  const double predicted_ms = std::reduce(parts.begin(), parts.end());
  if (predicted_ms <= 0) return;
  const double squares = std::inner_product(parts.begin(), parts.end(), parts.begin(), 0.0);

  // One stall must not spoil the profile, and a pass that was shared says less.
  const double error = share * std::log(std::clamp(own_ms / predicted_ms, 0.5, 2.0));
  const bool stale =
      requests_ - std::exchange(last_observed_[observed->Family()], requests_) >= kStaleRequests;
  const Blame& blame = stale ? kStaleBlame : kUsualBlame;
  for (StrategyCost& cost : profile_.strategies) {
    const double of_terms =
        blame.terms + (cost.Family() == observed->Family() ? blame.own_terms : 0);
    // Normalised least mean squares on logarithms, so that no cost turns negative.
    for (int i = 0; i < kNumTerms; ++i) {
      cost.ms[i] *= std::exp(error * (blame.speed + of_terms * parts[i] * predicted_ms / squares));
    }
  }
}

}  // namespace canvass
