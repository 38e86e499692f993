// Decides how much to draft, from what drafts have cost and gained.
#pragma once

#include <algorithm>
#include <array>

#include "worker/engine/generate/drafter.h"

namespace canvass {

// For one kind of drafter, over all the generations of a worker. Recent rounds count most.
class DraftPolicy {
 public:
  static constexpr int kMaxDrafts = 16;

  struct Plan {
    int count = 0;       // The most tokens to draft; 0 if speculation is losing.
    bool probe = false;  // Whether to draft even so, to see if it still is.
  };
  Plan Next();
  // Of the model's agreeing with a draft of this grade, in a text where it has refused the last
  // `refusals` of them. Texts differ, so their own record soon outweighs that of the others.
  double Chance(int grade, int refusals) const {
    return chances_[grade] / std::max(1.0, 0.5 * refusals * refusals);
  }

  // Whether a draft that has this chance of being used is worth its row in the pass.
  bool WorthChecking(double chance) const { return chance * PassMs(1) > RowMs(); }

  void SeePass(int rows, double ms);
  // `setup_ms` does not depend on the number of proposals.
  void SeeDrafting(double setup_ms, int proposals, double proposals_ms);
  void SeeVerdict(int grade, bool accepted);
  // A first draft that was not worth checking.
  void SeeWaste();

 private:
  double RowMs() const;
  double PassMs(int rows) const;

  // Moving averages:
  double rows_ = 1, rows_squared_ = 1, ms_ = 1, rows_times_ms_ = 1;
  double row_share_ = 0.2;  // A further row's time, as a share of a pass of one.
  double setup_ms_ = 0, proposal_ms_ = 0;
  double chance_ = 0.7;
  std::array<double, Drafter::kGrades> chances_ = {0.4, 0.6, 0.7, 0.8};

  int passes_ = 0;
  int unchecked_rounds_ = 0;
};

}  // namespace canvass
