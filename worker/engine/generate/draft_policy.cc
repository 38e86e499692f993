#include "worker/engine/generate/draft_policy.h"

#include <algorithm>

namespace canvass {
namespace {

constexpr double kForgetting = 1.0 / 24;
constexpr int kRoundsPerProbe = 48;

void Blend(double& average, double value, double weight = kForgetting) {
  average += weight * (value - average);
}

}  // namespace

// The slope of time against rows. While those do not vary, the last estimate stands.
double DraftPolicy::RowMs() const {
  constexpr double kGuessWeight = 0.1;
  const double guess = row_share_ * ms_ / (1 + row_share_ * (rows_ - 1));
  const double slope = (rows_times_ms_ - rows_ * ms_ + kGuessWeight * guess) /
                       (rows_squared_ - rows_ * rows_ + kGuessWeight);
  return std::clamp(slope, 0.02 * ms_ / rows_, ms_ / rows_);
}

double DraftPolicy::PassMs(int rows) const { return ms_ + (rows - rows_) * RowMs(); }

DraftPolicy::Plan DraftPolicy::Next() {
  if (++unchecked_rounds_ > kRoundsPerProbe) {
    unchecked_rounds_ = 0;
    return {.count = 1, .probe = true};
  }
  // Where proposals are free, the poor ones are simply dropped.
  const bool free = setup_ms_ + proposal_ms_ < 0.02 * PassMs(1);
  const double chance = free ? std::ranges::max(chances_) : chance_;
  Plan plan;
  double best_rate = 1 / PassMs(1);
  double tokens = 1;
  for (int count = 1; count <= kMaxDrafts; ++count) {
    tokens = 1 + chance * tokens;
    const double rate = tokens / (PassMs(1 + count) + setup_ms_ + count * proposal_ms_);
    if (rate > best_rate) plan.count = count;
    best_rate = std::max(best_rate, rate);
  }
  return plan;
}

void DraftPolicy::SeePass(int rows, double ms) {
  passes_ = std::min(passes_ + 1, 1000);
  const double weight = std::max(kForgetting, 1.0 / passes_);
  Blend(rows_, rows, weight);
  Blend(rows_squared_, 1.0 * rows * rows, weight);
  Blend(ms_, std::max(ms, 1e-6), weight);
  Blend(rows_times_ms_, rows * ms, weight);
  Blend(row_share_, RowMs() / PassMs(1), 0.25);
}

void DraftPolicy::SeeDrafting(double setup_ms, int proposals, double proposals_ms) {
  constexpr double kQuickly = 0.25;
  Blend(setup_ms_, setup_ms, kQuickly);
  if (proposals > 0) Blend(proposal_ms_, proposals_ms / proposals, kQuickly);
}

void DraftPolicy::SeeVerdict(int grade, bool accepted) {
  unchecked_rounds_ = 0;
  Blend(chances_[grade], accepted ? 1 : 0);
  Blend(chance_, accepted ? 1 : 0);
}

void DraftPolicy::SeeWaste() { Blend(chance_, 0); }

}  // namespace canvass
