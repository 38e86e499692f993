// Cost models for tests.
#pragma once

#include <string>

#include "common/cost/cost_model.h"

namespace canvass {

inline StrategyCost PerQuestion(std::string name, double base_ms, double question_ms,
                                Consistency consistency = Consistency::kExact) {
  StrategyCost cost{.name = std::move(name), .consistency = consistency};
  cost.ms[kPerRequest] = base_ms;
  cost.ms[kPerQuestion] = question_ms;
  return cost;
}

inline StrategyCost PerToken(std::string name, double token_ms) {
  StrategyCost cost{.name = std::move(name)};
  cost.ms[kPerStateToken] = cost.ms[kPerQuestionToken] = token_ms;
  return cost;
}

}  // namespace canvass
