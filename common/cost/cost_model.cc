#include "common/cost/cost_model.h"

#include <algorithm>
#include <numeric>

namespace canvass {
namespace {

// Half a pass stands in for rounding up, so that two strategies do not swap places at every step.
double Passes(double tokens, int per_pass) {
  return tokens <= 0 ? 0 : std::max(1.0, tokens / per_pass + 0.5);
}

}  // namespace

Shape Shape::WithCached(int tokens) const {
  const int of_state = std::min(tokens, state_tokens);
  return {state_tokens, of_state, questions, std::max(0, question_tokens - (tokens - of_state)),
          layers_percent};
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

double StrategyCost::PredictMs(const Shape& shape) const {
  return std::inner_product(ms.begin(), ms.end(), Amounts(shape).begin(), 0.0) *
         (shape.layers_percent / 100.0);
}

double StrategyCost::FullPassMs(int context) const {
  return PredictMs({.state_tokens = context + pass_tokens, .cached_tokens = context});
}

}  // namespace canvass
