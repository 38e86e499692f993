// Chooses a request's strategy. These are pure functions, and know no strategy by name.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/cost/cost_model.h"

namespace canvass {

// The strategy that a caller knows a cost by: "a" for both "a" and its variant "a/b".
inline std::string_view PublicStrategy(std::string_view name) {
  return name.substr(0, name.find('/'));
}

// What a request asks of the choice.
struct StrategyConstraints {
  std::string strategy = "auto";
  Consistency consistency = Consistency::kIsolated;
  bool only_joint = false;    // It has options that only a joint strategy honours.
  double shared_pass_ms = 0;  // What other requests are expected to add to each of its passes.
};

struct Choice {
  struct Candidate {
    std::string strategy;
    double predicted_ms = 0;
    Consistency consistency = Consistency::kExact;
    double shared_ms = 0;  // What other requests add to that.
    std::string family;    // These two are as in StrategyCost.
    double error = 0;

    double latency_ms() const { return predicted_ms + shared_ms; }
    bool joint() const { return consistency == Consistency::kJoint; }
  };
  enum class Reason { kFastest, kOnly, kForced, kRemeasure, kTie, kProbe };

  std::vector<Candidate> candidates;  // All that the consistency allows, quickest first.
  size_t index = 0;                   // Of the chosen one.
  Reason reason = Reason::kFastest;

  const Candidate& chosen() const { return candidates[index]; }
  // One word, for metrics.
  const char* ReasonName() const;
  // A sentence, for the trace.
  std::string Explain() const;
};

// The allowed strategy with the lowest predicted latency, or the loosest allowed variant of the
// forced one. Of those that the profile cannot tell from the quickest, it is the earliest of
// `costs`. A joint strategy reads another prompt, of shape
// `joint`, and is left out if there is none. INVALID_ARGUMENT says what is possible, if the
// constraints are not.
absl::StatusOr<Choice> Choose(std::span<const StrategyCost> costs, const Shape& shape,
                              const StrategyConstraints& constraints,
                              const std::optional<Shape>& joint = {});

// A family of requests that differ only in their number of questions.
struct Scenario {
  int state_tokens;
  bool cached;
  // Whether they allow joint answers, and their questions have been seen before.
  bool joint = false;

  static constexpr int kQuestionTokens = 24;
  // A joint prompt has this many more after its state, and this many before each slot.
  static constexpr int kClosingTokens = 24;
  static constexpr int kLineTokens = 4;
  static constexpr int kMaxQuestions = 256;

  Shape With(int questions) const {
    return {state_tokens, cached ? state_tokens : 0, questions, questions * kQuestionTokens};
  }
  absl::StatusOr<Choice> ChoiceAt(std::span<const StrategyCost> costs, int questions) const;
  // Such as "new_512".
  std::string Name() const;
};

inline constexpr std::array<Scenario, 4> kScenarios = {
    {{32, false}, {512, false}, {4096, false}, {512, true}}};

// Those, and two joint ones if a strategy is joint.
std::vector<Scenario> ScenariosFor(std::span<const StrategyCost> costs);

// From this many questions on, until the next crossover, this strategy is chosen.
struct Crossover {
  int questions;
  std::string strategy;

  bool operator==(const Crossover&) const = default;
};

// The first is at one question.
std::vector<Crossover> Crossovers(std::span<const StrategyCost> costs, const Scenario& scenario);

}  // namespace canvass
