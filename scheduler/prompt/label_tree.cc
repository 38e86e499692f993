#include "scheduler/prompt/label_tree.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace canvass {

LabelTree::LabelTree(std::vector<Label> labels, int num_outcomes, TokenTreeBuilder& builder,
                     TokenTreeBuilder::Cursor prompt_end)
    : num_outcomes_(num_outcomes), branches_(1) {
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

int LabelTree::LogitsNeeded(std::span<const int> logit_of_ticket) const {
  int needed = 0;
  for (const Branch& branch : branches_) {
    if (branch.ticket >= 0) needed = std::max(needed, logit_of_ticket[branch.ticket] + 1);
  }
  return needed;
}

std::vector<double> LabelTree::Probabilities(std::span<const float> logits) const {
  std::vector<double> result(num_outcomes_);
  std::vector<double> mass(branches_.size(), 1);
  for (size_t index = 0; index < branches_.size(); ++index) {
    const Branch& branch = branches_[index];
    for (const int outcome : branch.outcomes) {
      const double share = mass[index] / static_cast<double>(branch.outcomes.size());
      result[outcome] = std::min(1.0, result[outcome] + share);
    }
    const int begin = branch.first_child;
    const int end = begin + branch.num_children;
    double top = -HUGE_VAL;
    double total = 0;
    for (int i = begin; i < end; ++i) top = std::max<double>(top, logits[branches_[i].ticket]);
    for (int i = begin; i < end; ++i)
      total += mass[i] = std::exp(logits[branches_[i].ticket] - top);
    for (int i = begin; i < end; ++i) mass[i] = mass[i] / total * mass[index];
  }
  return result;
}

}  // namespace canvass
