// A request as a token tree, and the way from the tree's logits to probabilities.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/text/token_tree.h"
#include "scheduler/prompt/label_tree.h"

namespace canvass {

struct Estimate {
  std::vector<double> probabilities;     // For each outcome.
  std::optional<double> standard_error;  // The largest of theirs, if they are means of draws.
  std::optional<double> disagreement;    // Of the rotations, if there are several.
  // If the question asked for them, and the strategy gave them.
  std::span<const float> hidden_state, question_state;
  int question_tokens = 0;  // Those that the prompt gained on the way to `question_state`.
  std::optional<double> label_mass;
};

struct Prompt {
  // How one question is read.
  struct Reading {
    std::vector<LabelTree> labels;  // One for each rotation. None if they are not read.
    size_t outcomes = 0;
    int hidden_ticket = -1;
    int total_ticket = -1;
    int probe_ticket = -1;
    int probe_tokens = 0;
    bool levels_apart = false;  // If so, `labels` has a yes and a no for each level of a score.
  };

  TokenTreeBuilder::Built tokens;
  std::vector<Reading> readings;
};

// Turns a prompt's read-outs into estimates as they arrive. `prompt` must outlive it.
class Estimator {
 public:
  explicit Estimator(const Prompt& prompt);

  // These take the next of the tree's logits, with `draws` for each label, and the next extra.
  void AddLogits(std::span<const float> logits, int draws);
  void AddExtra(std::span<const float> values) {
    extras_.emplace_back(values.begin(), values.end());
  }

  // Whether the read-outs so far suffice for that question.
  bool Ready(size_t question) const;
  // It refers to this.
  Estimate Of(size_t question) const;

 private:
  std::span<const float> Extra(int ticket) const;

  const Prompt& prompt_;
  std::vector<int> ticket_of_logit_;
  std::vector<int> logits_needed_;  // For each question.
  int num_logits_ = 0;
  std::vector<std::vector<float>> by_ticket_ = {{}};  // For each draw.
  std::vector<std::vector<float>> extras_;
};

}  // namespace canvass
