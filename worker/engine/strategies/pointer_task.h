// Scores options by a pointer head: the key at each one's end against the query at the prompt's.
#pragma once

#include <cmath>
#include <numeric>

#include "common/base/status.h"
#include "worker/engine/strategies/next_token_task.h"

namespace canvass {

class PointerTask final : public NextTokenTask {
 public:
  // `tree` must outlive this. INVALID_ARGUMENT if a label is not where an ancestor ends.
  static absl::StatusOr<std::unique_ptr<Task>> Start(const TokenTree& tree,
                                                     const Model::Limits& limits) {
    if (limits.pointer_dim == 0) return Invalid("this model has no pointer head");
    std::unique_ptr<PointerTask> task(new PointerTask(tree, limits));
    CANVASS_RETURN_IF_ERROR(task->FindOptions(tree));
    return task;
  }

 private:
  PointerTask(const TokenTree& tree, const Model::Limits& limits)
      : NextTokenTask(tree, limits),
        outputs_(size_t{2} * limits.pointer_dim),
        options_(tree.nodes.size()),
        keys_(tree.nodes.size()) {
    std::iota(outputs_.begin(), outputs_.end(), 0);
  }

  absl::Status FindOptions(const TokenTree& tree) {
    const size_t dim = outputs_.size() / 2;
    std::vector<int> path;
    std::vector<int> ends;  // For each node on the path, the length of its prompt.
    std::vector<bool> is_option(tree.nodes.size());
    for (int i = 0; i < std::ssize(tree.nodes); ++i) {
      const TokenTree::Node& node = tree.nodes[i];
      while (!path.empty() && path.back() != node.parent) path.pop_back();
      ends.resize(path.size());
      for (const int label : node.labels) {
        const auto end = std::ranges::lower_bound(ends, label);
        if (end == ends.end() || *end != label) return Invalid("node ", i, " points at no node");
        is_option[options_[i].emplace_back(path[end - ends.begin()])] = true;
      }
      ends.push_back((ends.empty() ? 0 : ends.back()) + static_cast<int>(node.tokens.size()));
      path.push_back(i);
    }
    for (size_t i = 0; i < tree.nodes.size(); ++i) {
      std::vector<Readout>& readouts = layout_.nodes[i].readouts;
      if (!options_[i].empty())
        readouts[0] = {.kind = Readout::Kind::kPointerRows,
                       .labels = std::span(outputs_).first(dim)};
      if (is_option[i])
        readouts.push_back(
            {.kind = Readout::Kind::kPointerRows, .labels = std::span(outputs_).last(dim)});
    }
    return absl::OkStatus();
  }

  void TakePointerRows(size_t node, const Readout& readout,
                       const std::vector<float>& values) override {
    if (readout.labels[0] > 0) {
      keys_[node] = values;
      return;
    }
    for (const int option : options_[node]) {
      const double dot =
          std::inner_product(values.begin(), values.end(), keys_[option].begin(), 0.0);
      output_.logits.push_back(static_cast<float>(dot / std::sqrt(values.size())));
    }
  }

  std::vector<Token> outputs_;
  // For each node:
  std::vector<std::vector<int>> options_;  // The nodes that it points at.
  std::vector<std::vector<float>> keys_;
};

}  // namespace canvass
