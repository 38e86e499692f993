// Chooses a request's strategy. These are pure functions, and know no strategy by name.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/profile/cost_model.h"

namespace canvass {

// What a request asks of the choice.
struct Wishes {
  std::string strategy = "auto";
  Consistency consistency = Consistency::kIsolated;
};

struct Choice {
  struct Candidate {
    std::string strategy;
    double predicted_ms = 0;
  };
  enum class Reason { kFastest, kOnly, kForced, kRemeasure };

  std::vector<Candidate> candidates;  // All that the consistency allows, quickest first.
  size_t index = 0;                   // Of the chosen one.
  Reason reason = Reason::kFastest;

  const Candidate& chosen() const { return candidates[index]; }
  // One word, for metrics.
  const char* ReasonName() const;
  // A sentence, for the trace.
  std::string Explain() const;
};

// The allowed strategy with the lowest predicted latency, or the forced one. A tie goes to the
// earlier of `costs`. INVALID_ARGUMENT says what is possible, if the wishes are not.
absl::StatusOr<Choice> Choose(std::span<const StrategyCost> costs, const Shape& shape,
                              const Wishes& wishes);

// A family of requests that differ only in their number of questions.
struct Scenario {
  int state_tokens;
  bool cached;

  static constexpr int kQuestionTokens = 24;
  static constexpr int kMaxQuestions = 256;

  Shape With(int questions) const {
    return {state_tokens, cached ? state_tokens : 0, questions, questions * kQuestionTokens};
  }
  // Such as "new_512".
  std::string Name() const;
};

inline constexpr std::array<Scenario, 4> kScenarios = {
    {{32, false}, {512, false}, {4096, false}, {512, true}}};

// From this many questions on, until the next crossover, this strategy is chosen.
struct Crossover {
  int questions;
  std::string strategy;

  bool operator==(const Crossover&) const = default;
};

// At the default consistency. The first is at one question.
std::vector<Crossover> Crossovers(std::span<const StrategyCost> costs, const Scenario& scenario);

}  // namespace canvass
