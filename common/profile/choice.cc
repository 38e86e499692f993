#include "common/profile/choice.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status.h"

namespace canvass {
namespace {

absl::Status Impossible(std::span<const StrategyCost> costs, const Wishes& wishes) {
  std::vector<std::string> possible;
  bool known = false;
  for (const StrategyCost& cost : costs) {
    const bool allowed = cost.consistency <= wishes.consistency;
    known = known || cost.name == wishes.strategy;
    possible.push_back(allowed ? cost.name
                               : absl::StrCat(cost.name, " (with consistency ",
                                              kConsistencyNames[static_cast<int>(cost.consistency)],
                                              ")"));
  }
  const bool too_strict = known || wishes.strategy == "auto";
  return Invalid("this model cannot run the strategy ", wishes.strategy,
                 too_strict ? absl::StrCat(" with consistency ",
                                           kConsistencyNames[static_cast<int>(wishes.consistency)])
                            : "",
                 "; it can run ", absl::StrJoin(possible, ", "));
}

}  // namespace

const char* Choice::ReasonName() const {
  constexpr std::array kNames = {"fastest", "only", "forced", "remeasure"};
  return kNames[static_cast<int>(reason)];
}

std::string Choice::Explain() const {
  if (reason == Reason::kForced) return "forced by the request";
  if (reason == Reason::kOnly) return "the only strategy that the model and the consistency allow";
  const Candidate& other = candidates[index == 0 ? 1 : 0];
  return absl::StrFormat("%s: %.1f ms, against %.1f ms for %s",
                         reason == Reason::kFastest ? "the lowest predicted latency"
                                                    : "run to keep its prediction true",
                         chosen().predicted_ms, other.predicted_ms, other.strategy);
}

absl::StatusOr<Choice> Choose(std::span<const StrategyCost> costs, const Shape& shape,
                              const Wishes& wishes) {
  Choice choice;
  for (const StrategyCost& cost : costs) {
    if (cost.consistency <= wishes.consistency)
      choice.candidates.push_back({cost.name, cost.PredictMs(shape)});
  }
  std::ranges::stable_sort(choice.candidates, {}, &Choice::Candidate::predicted_ms);
  if (wishes.strategy != "auto") {
    choice.index =
        std::ranges::find(choice.candidates, wishes.strategy, &Choice::Candidate::strategy) -
        choice.candidates.begin();
    choice.reason = Choice::Reason::kForced;
  } else if (choice.candidates.size() == 1) {
    choice.reason = Choice::Reason::kOnly;
  }
  if (choice.index == choice.candidates.size()) return Impossible(costs, wishes);
  return choice;
}

std::string Scenario::Name() const {
  return absl::StrCat(cached ? "cached_" : "new_", state_tokens);
}

std::vector<Crossover> Crossovers(std::span<const StrategyCost> costs, const Scenario& scenario) {
  std::vector<Crossover> crossovers;
  for (int questions = 1; questions <= Scenario::kMaxQuestions; ++questions) {
    const absl::StatusOr<Choice> choice = Choose(costs, scenario.With(questions), {});
    if (choice.ok() &&
        (crossovers.empty() || crossovers.back().strategy != choice->chosen().strategy)) {
      crossovers.push_back({questions, choice->chosen().strategy});
    }
  }
  return crossovers;
}

}  // namespace canvass
