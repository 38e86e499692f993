// A request as a token tree, and the way from the tree's logits to probabilities.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/token_tree.h"
#include "scheduler/prompt/label_tree.h"

namespace canvass {

struct Estimate {
  std::vector<double> probabilities;     // For each outcome. Empty if they are not known yet.
  std::optional<double> standard_error;  // The largest of theirs, if they are means of draws.
  std::optional<double> disagreement;    // Of the rotations, if there are several.
  // If the question asked for them, and the strategy gave them.
  std::span<const float> hidden_state;
  std::optional<double> label_mass;
};

struct Prompt {
  // How one question is read.
  struct Reading {
    std::vector<LabelTree> labels;  // One for each rotation. None if they are not read.
    size_t outcomes = 0;
    int hidden_ticket = -1;
    int total_ticket = -1;
  };

  TokenTreeBuilder::Built tokens;
  std::vector<Reading> readings;

  // One per question. `logits` and `extras` are those of `tokens.tree`, with `draws` for each
  // label, or the first of them. `extras` must outlive the result.
  std::vector<Estimate> Estimates(std::span<const float> logits, int draws,
                                  std::span<const std::vector<float>> extras) const;
};

}  // namespace canvass
