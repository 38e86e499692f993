// Reads labels as the next token of a causal model.
#pragma once

#include <algorithm>
#include <vector>

#include "worker/engine/strategies/spread.h"
#include "worker/engine/strategies/task.h"

namespace canvass {

class NextTokenTask final : public Task {
 public:
  // `tree` must outlive this.
  NextTokenTask(const TokenTree& tree, int num_layers) : Task(tree.Depth()) {
    const auto layers = [&](int percent) {
      return std::max(1, (num_layers * std::min(percent, 100) + 50) / 100);
    };
    if (const int needed = layers(tree.LayersPercent()); needed < num_layers)
      layout_.layers = needed;
    for (const TokenTree::Node& node : tree.nodes) {
      std::vector<Readout> readouts;
      if (!node.labels.empty()) readouts.push_back({.labels = node.labels});
      for (const auto [percent] : node.extras) {
        readouts.push_back(
            {.kind = percent > 0 ? Readout::Kind::kHiddenState : Readout::Kind::kAllLogits,
             .layer = layers(percent)});
      }
      for (const Readout& readout : readouts) kinds_.push_back(readout.kind);
      layout_.nodes.push_back({.parent = node.parent,
                               .tokens = node.tokens,
                               .readouts = std::move(readouts),
                               .lasting = node.lasting});
    }
  }

  void Take(std::span<const std::vector<float>> values) override {
    for (const std::vector<float>& value : values) {
      const Readout::Kind kind = kinds_[taken_++];
      if (kind == Readout::Kind::kLabelLogits) {
        output_.logits.insert(output_.logits.end(), value.begin(), value.end());
      } else if (kind == Readout::Kind::kAllLogits) {
        output_.extras.push_back({static_cast<float>(Spread(value).log_total)});
      } else {
        output_.extras.push_back(value);
      }
    }
  }

 private:
  std::vector<Readout::Kind> kinds_;
  size_t taken_ = 0;
};

}  // namespace canvass
