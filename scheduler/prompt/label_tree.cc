#include "scheduler/prompt/label_tree.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace canvass {

LabelTree::LabelTree(std::vector<Label> labels, int num_outcomes, TokenTreeBuilder& builder,
                     TokenTreeBuilder::Cursor prompt_end, double temperature)
    : num_outcomes_(num_outcomes), temperature_(temperature), branches_(1) {
  std::ranges::sort(labels, {}, &Label::tokens);
  // For each branch: its labels, and the cursor after the first `placed` of their tokens.
  struct Group {
    std::span<const Label> labels;
    TokenTreeBuilder::Cursor at;
    size_t placed;
  };
  std::vector<Group> groups = {{labels, prompt_end, 0}};
  for (size_t index = 0; index < groups.size(); ++index) {
    const Group group = groups[index];
    std::set<int> outcomes;
    for (const Label& label : group.labels) outcomes.insert(label.outcome);
    // They are sorted, so what the first and the last share, all share.
    const std::span<const Token> first = group.labels.front().tokens;
    const size_t shared =
        std::ranges::mismatch(first, group.labels.back().tokens).in1 - first.begin();
    if (outcomes.size() == 1 || shared == first.size()) {
      branches_[index].outcomes.assign(outcomes.begin(), outcomes.end());
      continue;
    }

    const auto fork = builder.Extend(group.at, first.first(shared).subspan(group.placed));
    if (index == 0) first_fork_ = fork;
    depth_ = std::max(depth_, builder.Depth(fork));
    branches_[index].first_child = static_cast<int>(branches_.size());
    for (std::span<const Label> rest = group.labels; !rest.empty();) {
      const Token next = rest.front().tokens[shared];
      const size_t count =
          std::ranges::find_if(rest,
                               [&](const Label& label) { return label.tokens[shared] != next; }) -
          rest.begin();
      groups.push_back({rest.first(count), fork, shared});
      branches_.push_back({.ticket = builder.Read(fork, next)});
      ++branches_[index].num_children;
      rest = rest.subspan(count);
    }
  }
}

double LabelTree::Mass(std::span<const float> logits, double log_total) const {
  double mass = 0;
  for (const Branch& branch :
       std::span(branches_).subspan(branches_[0].first_child, branches_[0].num_children))
    mass += std::exp(logits[branch.ticket] - log_total);
  return std::min(1.0, mass);
}

int LabelTree::LogitsNeeded(std::span<const int> logit_of_ticket) const {
  int needed = 0;
  for (const Branch& branch : branches_) {
    if (branch.ticket >= 0) needed = std::max(needed, logit_of_ticket[branch.ticket] + 1);
  }
  return needed;
}

std::vector<double> LabelTree::Masses(std::span<const float> logits) const {
  std::vector<double> mass(branches_.size(), 1);
  for (size_t index = 0; index < branches_.size(); ++index) {
    const int begin = branches_[index].first_child;
    const int end = begin + branches_[index].num_children;
    double top = -HUGE_VAL;
    double total = 0;
    for (int i = begin; i < end; ++i) top = std::max<double>(top, logits[branches_[i].ticket]);
    for (int i = begin; i < end; ++i)
      total += mass[i] = std::exp((logits[branches_[i].ticket] - top) / temperature_);
    for (int i = begin; i < end; ++i) mass[i] = mass[i] / total * mass[index];
  }
  return mass;
}

std::vector<double> LabelTree::Probabilities(std::span<const float> logits) const {
  std::vector<double> result(num_outcomes_);
  const std::vector<double> mass = Masses(logits);
  for (size_t index = 0; index < branches_.size(); ++index) {
    const std::vector<int>& outcomes = branches_[index].outcomes;
    for (const int outcome : outcomes)
      result[outcome] =
          std::min(1.0, result[outcome] + mass[index] / static_cast<double>(outcomes.size()));
  }
  return result;
}

void LabelTree::AddGradient(std::span<const float> logits, std::span<const double> slopes,
                            std::span<float> gradient) const {
  const std::vector<double> mass = Masses(logits);
  std::vector<double> pull(
      branches_.size());  // The sum of mass times slope over a branch's leaves.
  for (size_t index = branches_.size(); index-- > 0;) {
    const Branch& branch = branches_[index];
    for (const int outcome : branch.outcomes)
      pull[index] += slopes[outcome] * mass[index] / static_cast<double>(branch.outcomes.size());
    const int end = branch.first_child + branch.num_children;
    for (int i = branch.first_child; i < end; ++i) pull[index] += pull[i];
    for (int i = branch.first_child; i < end && mass[index] > 0; ++i)
      gradient[branches_[i].ticket] +=
          static_cast<float>((pull[i] - mass[i] / mass[index] * pull[index]) / temperature_);
  }
}

}  // namespace canvass
