#include "common/cost/choice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"

namespace canvass {
namespace {

absl::Status Impossible(std::span<const StrategyCost> costs,
                        const StrategyConstraints& constraints) {
  std::vector<std::string> possible;
  bool known = false;
  for (const StrategyCost& cost : costs) {
    const std::string_view name = PublicStrategy(cost.name);
    known = known || name == constraints.strategy;
    if (name != cost.name) continue;
    const std::string_view level = kConsistencyNames[static_cast<int>(cost.consistency)];
    possible.push_back(cost.consistency <= constraints.consistency
                           ? cost.name
                           : absl::StrCat(cost.name, " (with consistency ", level, ")"));
  }
  const bool too_strict = known || constraints.strategy == "auto";
  return Invalid("this model cannot run the strategy ", constraints.strategy,
                 too_strict
                     ? absl::StrCat(" with consistency ",
                                    kConsistencyNames[static_cast<int>(constraints.consistency)])
                     : "",
                 "; it can run ", absl::StrJoin(possible, ", "));
}

// The errors of one family's predictions mostly cancel. Those of two are about normal and
// independent, and a lead of less than a third of their 90% interval is wrong three times in ten.
bool Ties(const Choice::Candidate& quickest, const Choice::Candidate& other) {
  constexpr double kWithinFamily = 0.02;
  const double margin =
      quickest.family == other.family ? kWithinFamily : std::hypot(quickest.error, other.error) / 3;
  return other.latency_ms() <= (1 + margin) * quickest.latency_ms();
}

void SettleTies(std::span<const StrategyCost> costs, Choice& choice) {
  const auto rank = [&](size_t i) {
    return std::ranges::find(costs, choice.candidates[i].strategy, &StrategyCost::name);
  };
  for (size_t i = 1; i < choice.candidates.size(); ++i) {
    if (!Ties(choice.candidates[0], choice.candidates[i])) continue;
    choice.reason = Choice::Reason::kTie;
    if (rank(i) < rank(choice.index)) choice.index = i;
  }
}

}  // namespace

const char* Choice::ReasonName() const {
  constexpr std::array kNames = {"fastest", "only", "forced", "remeasure", "tie", "probe"};
  return kNames[static_cast<int>(reason)];
}

std::string Choice::Explain() const {
  if (reason == Reason::kForced) return "forced by the request";
  if (reason == Reason::kOnly) return "the only strategy that the model and the options allow";
  if (reason == Reason::kProbe) return "the question set has probes";
  const Candidate& other = candidates[index == 0 ? 1 : 0];
  return absl::StrFormat("%s: %.1f ms, against %.1f ms for %s",
                         reason == Reason::kFastest ? "the lowest predicted latency"
                         : reason == Reason::kTie   ? "a tie, as far as the profile can tell"
                                                    : "run to keep its prediction true",
                         chosen().latency_ms(), other.latency_ms(), other.strategy);
}

absl::StatusOr<Choice> Choose(std::span<const StrategyCost> costs, const Shape& shape,
                              const StrategyConstraints& constraints,
                              const std::optional<Shape>& joint) {
  Choice choice;
  auto& candidates = choice.candidates;
  for (const StrategyCost& cost : costs) {
    const bool is_joint = cost.consistency == Consistency::kJoint;
    if (cost.consistency > constraints.consistency || (is_joint ? !joint : constraints.only_joint))
      continue;
    const Shape& own = is_joint ? *joint : shape;
    candidates.push_back({cost.name, cost.PredictMs(own), cost.consistency,
                          cost.Amounts(own)[kPerPass] * constraints.shared_pass_ms, cost.Family(),
                          cost.error});
  }
  std::ranges::stable_sort(candidates, {}, &Choice::Candidate::latency_ms);
  if (constraints.strategy != "auto") {
    choice.index = candidates.size();
    choice.reason = Choice::Reason::kForced;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (PublicStrategy(candidates[i].strategy) != constraints.strategy) continue;
      if (choice.index > i || candidates[i].consistency > choice.chosen().consistency)
        choice.index = i;
    }
  } else if (candidates.size() == 1) {
    choice.reason = Choice::Reason::kOnly;
  } else {
    SettleTies(costs, choice);
  }
  if (choice.index == candidates.size()) return Impossible(costs, constraints);
  return choice;
}

absl::StatusOr<Choice> Scenario::ChoiceAt(std::span<const StrategyCost> costs,
                                          int questions) const {
  if (!joint) return Choose(costs, With(questions), {});
  const int asked = questions * kQuestionTokens;
  return Choose(
      costs, With(questions), {.consistency = Consistency::kJoint},
      Shape{asked + state_tokens + kClosingTokens, asked, questions, questions * kLineTokens});
}

std::string Scenario::Name() const {
  return absl::StrCat(joint ? "joint_" : cached ? "cached_" : "new_", state_tokens);
}

std::vector<Scenario> ScenariosFor(std::span<const StrategyCost> costs) {
  std::vector<Scenario> scenarios(kScenarios.begin(), kScenarios.end());
  if (std::ranges::count(costs, Consistency::kJoint, &StrategyCost::consistency) > 0)
    scenarios.insert(scenarios.end(), {{32, false, true}, {512, false, true}});
  return scenarios;
}

std::vector<Crossover> Crossovers(std::span<const StrategyCost> costs, const Scenario& scenario) {
  std::vector<Crossover> crossovers;
  for (int questions = 1; questions <= Scenario::kMaxQuestions; ++questions) {
    const absl::StatusOr<Choice> choice = scenario.ChoiceAt(costs, questions);
    if (choice.ok() &&
        (crossovers.empty() || crossovers.back().strategy != choice->chosen().strategy)) {
      crossovers.push_back({questions, choice->chosen().strategy});
    }
  }
  return crossovers;
}

}  // namespace canvass
