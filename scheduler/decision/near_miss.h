// Finds the calibrated question that an edited one was probably meant to be.
#pragma once

#include <string>
#include <vector>

#include "scheduler/decision/calibration.h"

namespace canvass {

// It refers to the calibrations that it is given.
class NearMisses {
 public:
  void Add(const Calibration& calibration);

  // For a question that got no fit: the one that it resembles, and what differs. Empty if there is
  // none. They resemble each other if their instructions differ only in letter case, punctuation
  // and two more edits, or if they have the same options or levels, or the same id and option
  // names.
  std::string Find(const Question& question) const;

 private:
  struct Known {
    const Calibration* calibration;
    const Question* question;
    std::string letters, outcomes, names;
  };
  static Known Describe(const Calibration* calibration, const Question& question);

  std::vector<Known> known_;
};

}  // namespace canvass
