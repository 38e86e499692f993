#include "learn/calibrate/escalation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace canvass {
namespace {

double ShareLost(const ProbedState& state, double floor) {
  const auto lost = std::ranges::count_if(state, [&](const ProbedAnswer& answer) {
    if (answer.of_state.confidence >= floor) return answer.of_state.lost;
    return answer.of_question.confidence >= floor ? answer.of_question.lost
                                                  : answer.lost_if_escalated;
  });
  return static_cast<double>(lost) / static_cast<double>(state.size());
}

// A gambler bets on each state that its loss is below `max_loss`. If the mean loss is not, her
// wealth reaches 1 / risk with a chance of at most the risk (Waudby-Smith and Ramdas, 2024). This
// is the logarithm of what one state does to it. She stakes less where one answer can lose all.
double LogGain(double loss, size_t questions, double max_loss) {
  const double stake = 1 - 0.5 / static_cast<double>(questions);
  return std::log1p(stake * (max_loss - loss) / (1 - max_loss));
}

}  // namespace

// This is fixed-sequence testing, from the floor that escalates everything downwards.
std::optional<double> FindProbeFloor(std::span<const ProbedState> states, double max_loss,
                                     double risk) {
  std::vector<std::pair<double, size_t>> floors;  // Each guess's confidence and state.
  std::vector<double> gains;
  double wealth = 0;
  for (const ProbedState& state : states) {
    for (const ProbedAnswer& answer : state) {
      floors.emplace_back(answer.of_state.confidence, gains.size());
      floors.emplace_back(answer.of_question.confidence, gains.size());
    }
    wealth += gains.emplace_back(LogGain(ShareLost(state, 2), state.size(), max_loss));
  }
  std::ranges::sort(floors, std::greater());
  std::optional<double> found;
  bool passed = wealth >= -std::log(risk);
  for (size_t i = 0; passed && i < floors.size() && floors[i].first > 0; ++i) {
    const auto [floor, place] = floors[i];
    const double gain = LogGain(ShareLost(states[place], floor), states[place].size(), max_loss);
    wealth += gain - std::exchange(gains[place], gain);
    if (i + 1 < floors.size() && floors[i + 1].first == floor) continue;
    passed = wealth >= -std::log(risk);
    if (passed) found = floor;
  }
  return found;
}

double LossAt(std::span<const ProbedState> states, double floor) {
  double sum = 0;
  for (const ProbedState& state : states) sum += ShareLost(state, floor);
  return sum / static_cast<double>(states.size());
}

int StatesNeeded(size_t questions, double max_loss, double risk) {
  return static_cast<int>(std::ceil(-std::log(risk) / LogGain(0, questions, max_loss)));
}

}  // namespace canvass
