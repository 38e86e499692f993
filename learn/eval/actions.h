// Scores what would be done with the answers to one question.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "learn/replies/readings.h"

namespace canvass {

// What is done with an answer that is not acted on.
inline constexpr const char* kAbstained = "(abstained)";

// The name of the outcome that is acted on. With a threshold, that is no for a yes/no question
// below it, and kAbstained for any other.
std::string ActionOf(const CaseReading& reading);

struct Actions {
  struct Mistake {
    std::string id, label, action;
  };
  struct ClassRow {
    std::string name;
    int labels = 0, chosen = 0, right = 0;

    // Each is NaN where it is undefined. An abstention counts as a miss.
    double precision() const { return 1.0 * right / chosen; }
    double recall() const { return 1.0 * right / labels; }
  };

  int cases = 0, answered = 0, unfamiliar = 0;
  std::vector<ClassRow> classes;                                // In order of name.
  std::map<std::string, std::map<std::string, int>> confusion;  // By label, and then by action.
  std::vector<Mistake> mistakes;

  double error() const { return static_cast<double>(mistakes.size()) / answered; }
};

Actions ScoreActions(std::span<const CaseReading* const> readings);

}  // namespace canvass
