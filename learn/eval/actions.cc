#include "learn/eval/actions.h"

#include <algorithm>

namespace canvass {

std::string ActionOf(const CaseReading& reading) {
  const Question& question = reading.question();
  if (reading.abstain.value_or(false)) return kAbstained;
  if (reading.meets_threshold && question.kind == Question::Kind::kYesNo)
    return question.NameOf(*reading.meets_threshold ? 0 : 1);
  if (!reading.meets_threshold.value_or(true)) return kAbstained;
  return question.NameOf(std::ranges::max_element(reading.probabilities) -
                         reading.probabilities.begin());
}

Actions ScoreActions(std::span<const CaseReading* const> readings) {
  Actions actions;
  std::map<std::string, Actions::ClassRow> classes;
  for (const CaseReading* reading : readings) {
    const std::string label = reading->question().NameOf(reading->label());
    const std::string action = ActionOf(*reading);
    ++actions.cases;
    ++actions.confusion[label][action];
    ++classes[label].labels;
    if (reading->unfamiliar) ++actions.unfamiliar;
    if (action == kAbstained) continue;
    ++actions.answered;
    ++classes[action].chosen;
    if (action == label) ++classes[label].right;
    if (action != label) actions.mistakes.push_back({reading->labelled->id, label, action});
  }
  for (const auto& [name, row] : classes) actions.classes.emplace_back(row).name = name;
  return actions;
}

}  // namespace canvass
