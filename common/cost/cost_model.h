// What a request costs under a strategy.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace canvass {

// A request, as far as its cost goes.
struct Shape {
  int state_tokens = 0;
  int cached_tokens = 0;  // Those of the state that need not be computed.
  int questions = 0;
  int question_tokens = 0;  // Of all questions together.
  int layers_percent = 100;

  int computed_tokens() const { return state_tokens - cached_tokens + question_tokens; }
  // The same request once `tokens` are known to be cached. Any beyond the state are of questions.
  Shape WithCached(int tokens) const;
};

// What answers may depend on, strictest first.
enum class Consistency { kExact, kIsolated, kJoint };
inline constexpr std::array<std::string_view, 3> kConsistencyNames = {"exact", "isolated", "joint"};

// The things that take time. A pair is one token attending to another.
enum Term {
  kPerRequest,
  kPerPass,
  kPerQuestion,
  kPerStateToken,
  kPerQuestionToken,
  kPerPair,
  kNumTerms
};
inline constexpr std::array<std::string_view, kNumTerms> kTermNames = {
    "request", "pass", "question", "state_token", "question_token", "attention_pair"};
using Terms = std::array<double, kNumTerms>;

struct StrategyCost {
  std::string name;
  Consistency consistency = Consistency::kExact;  // The strictest level that it meets.
  int pass_tokens = 1024;
  int wave_tokens = 0;  // If not zero, questions run apart from the state, this many tokens a pass.
  Terms ms{};           // For one of each term. None is negative.
  // Strategies of one family run the same kinds of passes. They have the same `ms`, and differ only
  // in their amounts. It is empty for one that stands alone.
  std::string family;
  double error = 0;  // About nine in ten timings are within this share of their predictions.

  const std::string& Family() const { return family.empty() ? name : family; }

  // How many of each term a request has.
  Terms Amounts(const Shape& shape) const;
  // Its compute time with the worker to itself.
  double PredictMs(const Shape& shape) const;
  // The time of one full pass, with `context` cached tokens before it.
  double FullPassMs(int context = 0) const;
};

struct Timing {
  std::string strategy;
  Shape shape;
  double ms = 0;  // Positive.
};

}  // namespace canvass
