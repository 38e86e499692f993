// The passes through the first layers that come before a state's full reading.
#pragma once

#include <deque>

#include "scheduler/dispatch/dispatcher.h"
#include "scheduler/service/checked_questions.h"

namespace canvass {

// The state is read alone, and the probes answer what they can. Those of the other questions that
// have question probes are then read through the same layers, on the state's cached keys and
// values.
class Probing {
 public:
  // The references must outlive this. `answers` has a place for each question.
  Probing(const CheckedQuestions& asked, const CheckedQuestions::State& state,
          std::vector<std::optional<v1::Answer>>& answers)
      : asked_(asked), state_(state), answers_(answers) {}

  // Writes the first stage, if the set has probes or the request asks for mean states.
  absl::Status Start();
  // The memory that it may come to hold, if the full reading has that tree.
  int64_t Bytes(const TokenTree& full) const;

  // The work to send, or null if no more is needed.
  const Work* next() const {
    return outcomes_.size() < stages_.size() ? &stages_.back().work : nullptr;
  }
  // Call once that work is done. It fills in answers, or else the mean states of `response`.
  absl::Status Advance(const Dispatcher::Outcome& outcome, v1::AnswerResponse& response);
  // Lets later work, which has that tree, find what the stages so far have left in a worker's
  // cache.
  void Follow(TokenTree& tree, Work& work) const;

  const std::vector<Dispatcher::Outcome>& outcomes() const { return outcomes_; }
  // The tokens that it has read, less those that an escalation went on with, each counted by its
  // share of the layers.
  double Tokens(int resumed_tokens) const;

 private:
  struct Stage {
    Stage(const CheckedQuestions& asked, Prompt written);

    Prompt prompt;
    Work work;
    std::vector<std::vector<float>> extras;
  };

  absl::Status AnswerFromState();
  void AnswerFromQuestions();
  std::span<const float> mean() const { return stages_[0].extras[0]; }

  const CheckedQuestions& asked_;
  const CheckedQuestions::State& state_;
  std::vector<std::optional<v1::Answer>>& answers_;
  std::deque<Stage> stages_;
  std::vector<Dispatcher::Outcome> outcomes_;  // Of those that are done.
  std::vector<size_t> unsure_;                 // The questions of the second stage.
  int question_probes_ = 0;
};

}  // namespace canvass
