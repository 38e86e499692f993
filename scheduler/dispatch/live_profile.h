// A worker's profile, kept true by the timings of real requests.
#pragma once

#include <map>
#include <string>

#include "common/cost/choice.h"
#include "common/cost/profile.h"

namespace canvass {

// Not thread-safe.
class LiveProfile {
 public:
  // A family of strategies that has not run for this many requests is due for a run that costs it
  // little, and after eight times as many for any run.
  static constexpr int kStaleRequests = 64;
  // The share of all compute time that such runs may waste.
  static constexpr double kRemeasureShare = 0.01;

  explicit LiveProfile(Profile profile) : profile_(std::move(profile)) {}

  const Profile& profile() const { return profile_; }

  // Call for each request that is sent. Now and then it swaps the quickest strategy for one that is
  // due.
  void Commit(Choice& choice);

  // `own_ms` is the time that the request's tokens took, and `share` the part of its passes that
  // they were.
  void Observe(const std::string& strategy, const Shape& shape, double own_ms, double share);

 private:
  Profile profile_;
  int64_t requests_ = 0;
  double spare_ms_ = 0;
  std::map<std::string, int64_t> last_sent_;  // By family: the count of requests at the time.
  std::map<std::string, int64_t> last_observed_;
};

}  // namespace canvass
