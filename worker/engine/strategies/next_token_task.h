// Reads labels as the next token of a causal model.
#pragma once

#include <algorithm>
#include <vector>

#include "worker/engine/strategies/spread.h"
#include "worker/engine/strategies/task.h"
#include "worker/models/model.h"

namespace canvass {

class NextTokenTask : public Task {
 public:
  // `tree` must outlive this.
  NextTokenTask(const TokenTree& tree, const Model::Limits& limits) : Task(tree.Depth()) {
    const int num_layers = limits.num_layers;
    const auto layers = [&](int percent) {
      return std::max(1, (num_layers * std::min(percent, 100) + 50) / 100);
    };
    if (const int needed = layers(tree.LayersPercent()); needed < num_layers)
      layout_.depth.layers = needed;
    int shallowest_reading = num_layers;
    layout_.ticket = tree.probe.ticket;
    for (const TokenTree::Node& node : tree.nodes) {
      std::vector<Readout> readouts;
      if (!node.labels.empty()) readouts.push_back({.labels = node.labels});
      for (const auto [percent] : node.extras) {
        readouts.push_back(
            {.kind = percent > 0 ? Readout::Kind::kHiddenState : Readout::Kind::kAllLogits,
             .layer = layers(percent)});
        if (percent > 0) shallowest_reading = std::min(shallowest_reading, layers(percent));
      }
      layout_.nodes.push_back({.parent = node.parent,
                               .tokens = node.tokens,
                               .readouts = std::move(readouts),
                               .lasting = node.lasting});
      if (tree.reading == TokenTree::Reading::kTwoWay) MakeBlock(layout_.nodes.back());
    }
    // A pass that starts after the probed layers cannot read a hidden state from among them.
    if (const int probed = layers(tree.probe.depth_percent);
        tree.probe.depth_percent > 0 && tree.reading != TokenTree::Reading::kTwoWay &&
        probed <= std::min(limits.resumable_layers, shallowest_reading))
      layout_.depth.probed_layers = probed;
    layout_.nodes.back().pooled = tree.reading == TokenTree::Reading::kMean;
  }

  void Take(std::span<const std::vector<float>> values) override {
    for (const std::vector<float>& value : values) {
      while (taken_ == layout_.nodes[node_].readouts.size()) {
        ++node_;
        taken_ = 0;
      }
      const Readout& readout = layout_.nodes[node_].readouts[taken_++];
      const Readout::Kind kind = readout.kind;
      if (kind == Readout::Kind::kPointerRows) {
        TakePointerRows(node_, readout, value);
      } else if (kind == Readout::Kind::kLabelLogits) {
        output_.logits.insert(output_.logits.end(), value.begin(), value.end());
      } else if (kind == Readout::Kind::kAllLogits) {
        output_.extras.push_back({static_cast<float>(Spread(value).log_total)});
      } else {
        output_.extras.push_back(value);
      }
    }
  }

 protected:
  virtual void TakePointerRows(size_t /*node*/, const Readout& /*readout*/,
                               const std::vector<float>& /*values*/) {}

 private:
  // The state is cached whole, and a question is not cached at all.
  static void MakeBlock(Layout::Node& node) {
    const auto tokens = static_cast<int>(node.tokens.size());
    node.canvas = node.parent >= 0;
    node.block = node.canvas ? 0 : tokens;
    for (Readout& readout : node.readouts) readout.offset = tokens - 1;
  }

  size_t node_ = 0;   // The next value is of this node,
  size_t taken_ = 0;  // which has had this many.
};

}  // namespace canvass
