#include "common/cost/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace canvass {
namespace {

// Half a pass stands in for rounding up, so that two strategies do not swap places at every step.
double Passes(double tokens, int per_pass) {
  return tokens <= 0 ? 0 : std::max(1.0, tokens / per_pass + 0.5);
}

double Dot(const Terms& a, const Terms& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Shape Shape::WithCached(int tokens) const {
  const int of_state = std::min(tokens, state_tokens);
  return {state_tokens, of_state, questions, std::max(0, question_tokens - (tokens - of_state))};
}

Terms StrategyCost::Amounts(const Shape& shape) const {
  const double fresh = shape.state_tokens - shape.cached_tokens;
  const double asked = shape.question_tokens;
  Terms amounts{};
  amounts[kPerRequest] = 1;
  amounts[kPerPass] = wave_tokens == 0 ? Passes(fresh + asked, pass_tokens)
                                       : Passes(fresh, pass_tokens) +
                                             Passes(asked, std::min(wave_tokens, pass_tokens));
  amounts[kPerQuestion] = shape.questions;
  amounts[kPerStateToken] = fresh;
  amounts[kPerQuestionToken] = asked;
  amounts[kPerPair] = fresh * (shape.cached_tokens + fresh / 2) +
                      asked * (shape.state_tokens + asked / std::max(1, shape.questions) / 2);
  return amounts;
}

double StrategyCost::PredictMs(const Shape& shape) const { return Dot(ms, Amounts(shape)); }

double StrategyCost::FullPassMs(int context) const {
  return PredictMs({.state_tokens = context + pass_tokens, .cached_tokens = context});
}

void Fit(std::span<const Timing> timings, StrategyCost& cost) {
  struct Equation {
    Terms factors;
    double target;
  };
  std::vector<Equation> equations;
  double token_ms = HUGE_VAL;
  for (const Timing& timing : timings) {
    if (timing.strategy != cost.name) continue;
    Terms factors = cost.Amounts(timing.shape);
    for (double& factor : factors) factor /= timing.ms;
    equations.push_back({factors, 1});
    token_ms = std::min(token_ms, timing.ms / std::max(1, timing.shape.computed_tokens()));
  }
  // Short timings say little of attention. So one faint equation holds that a token costs as much
  // as attending to 4,096 others, which is about right for models of a few hundred million weights.
  constexpr double kFaint = 0.03;
  Equation& prior = equations.emplace_back(Terms{}, kFaint);
  prior.factors[kPerPair] = kFaint * 4096 / token_ms;
  // A few timings on a busy machine can fit best with tokens that cost nothing.
  Terms least{};
  least[kPerStateToken] = least[kPerQuestionToken] = token_ms / 10;

  // Coordinate descent on the normal equations.
  std::array<Terms, kNumTerms> gram{};
  Terms moments{};
  for (const Equation& equation : equations) {
    for (int i = 0; i < kNumTerms; ++i) {
      moments[i] += equation.factors[i] * equation.target;
      for (int j = 0; j < kNumTerms; ++j) gram[i][j] += equation.factors[i] * equation.factors[j];
    }
  }
  cost.ms = least;
  for (int sweep = 0; sweep < 20000; ++sweep) {
    // Where terms cannot be told apart, the first to be fitted takes their time.
    for (const int i :
         {kPerStateToken, kPerQuestionToken, kPerPass, kPerPair, kPerQuestion, kPerRequest}) {
      if (gram[i][i] > 0)
        cost.ms[i] =
            std::max(least[i], cost.ms[i] + (moments[i] - Dot(gram[i], cost.ms)) / gram[i][i]);
    }
  }
}

}  // namespace canvass
