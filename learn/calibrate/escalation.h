// Chooses which answers a set's probes may give, with a promise that holds for few states.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace canvass {

// What the probes make of one question, about a state that they were not fitted on.
struct ProbedAnswer {
  struct Guess {
    double confidence = 0;  // It is 0 if there is no such probe, or the state is unfamiliar.
    bool lost = false;      // Whether it counts as a loss, if it is the answer.
  };

  // The first that reaches the floor is the answer. If neither does, the question is escalated.
  Guess of_state, of_question;
  bool lost_if_escalated = false;
};
using ProbedState = std::vector<ProbedAnswer>;

// The lowest floor on confidence with which a state's expected share of losses is at most
// `max_loss`. That promise fails with a chance of at most `risk`. States must be independent, but
// the answers about one need not be. It is nothing if no probe could answer under that promise.
std::optional<double> FindProbeFloor(std::span<const ProbedState> states, double max_loss,
                                     double risk);

// The mean share of losses at that floor.
double LossAt(std::span<const ProbedState> states, double floor);

// How many states the promise needs even if none of them has a loss.
int StatesNeeded(size_t questions, double max_loss, double risk);

}  // namespace canvass
