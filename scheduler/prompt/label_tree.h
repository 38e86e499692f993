// Reads a probability for each outcome from labels of any number of tokens.
#pragma once

#include <span>
#include <vector>

#include "common/text/token_tree.h"

namespace canvass {

// One way of giving an answer.
struct Label {
  std::vector<Token> tokens;
  int outcome = 0;
};

// The distribution of a model that must spell one of the labels: wherever labels part, a softmax
// over just their next tokens. Only those places are read, so a label costs tokens only as far as
// it runs alongside another outcome's.
class LabelTree {
 public:
  // Adds the read-outs to `builder`, after `prompt_end`. Every outcome needs a label.
  LabelTree(std::vector<Label> labels, int num_outcomes, TokenTreeBuilder& builder,
            TokenTreeBuilder::Cursor prompt_end, double temperature = 1);

  // `logits` are indexed by the builder's tickets. The result sums to 1.
  std::vector<double> Probabilities(std::span<const float> logits) const;

  // Given the slope of a loss against each of those probabilities, adds its slope against each
  // logit to `gradient`.
  void AddGradient(std::span<const float> logits, std::span<const double> slopes,
                   std::span<float> gradient) const;
  // How many of the tree's logits, from the first, Probabilities() depends on.
  int LogitsNeeded(std::span<const int> logit_of_ticket) const;

  // Where labels first part. Meaningless unless depth() is positive.
  TokenTreeBuilder::Cursor first_fork() const { return first_fork_; }
  // The probability there of going on with any label, given the log of the softmax's denominator.
  double Mass(std::span<const float> logits, double log_total) const;

  // The tokens in the longest prompt that is read, or 0 if there is nothing to read.
  int depth() const { return depth_; }

 private:
  // The labels that begin alike. Parents come before their children, which are consecutive.
  struct Branch {
    int ticket = -1;  // The logit of going this way.
    int first_child = 0;
    int num_children = 0;
    std::vector<int> outcomes;  // Of a leaf. Several, if their labels cannot be told apart.
  };

  // The probability of reaching each branch.
  std::vector<double> Masses(std::span<const float> logits) const;

  int num_outcomes_;
  double temperature_;
  int depth_ = 0;
  TokenTreeBuilder::Cursor first_fork_ = TokenTreeBuilder::kEndOfState;
  std::vector<Branch> branches_;
};

}  // namespace canvass
