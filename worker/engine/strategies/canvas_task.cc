#include "worker/engine/strategies/canvas_task.h"

#include <algorithm>

#include "common/base/status.h"
#include "worker/engine/strategies/noise.h"
#include "worker/engine/strategies/spread.h"

namespace canvass {
namespace {

constexpr int kDefaultDraws = 4;

class CanvasTask final : public Task {
 public:
  CanvasTask(CanvasTree tree, int depth, const Denoising& denoising, const Model::Limits& limits)
      : Task(depth), tree_(std::move(tree)), limits_(limits), steps_(denoising.steps) {
    if (limits.diffusion.random_noise)
      output_.draws = denoising.draws > 0 ? denoising.draws : kDefaultDraws;
    size_t labels = 0;
    for (int i = 0; i < std::ssize(tree_.nodes); ++i) {
      std::vector<OpenSlot> slots;
      for (const auto& [offset, own] : tree_.nodes[i].slots) {
        slots.push_back({offset, own, labels * output_.draws});
        labels += own.size();
      }
      // The noise does not depend on the canvas, or an answer would depend on its place.
      for (int draw = 0; draw < output_.draws && !slots.empty(); ++draw)
        draws_.push_back({i, draw, Noise(denoising.seed).Of(draw), tree_.nodes[i].tokens, slots});
    }
    logits_.resize(labels * output_.draws);
    LayOut();
  }

  void Take(std::span<const std::vector<float>> values) override {
    while (!values.empty()) {
      while (draws_[next_].open.empty()) ++next_;
      Settle(draws_[next_++], values);
    }
    while (finished_ < draws_.size() && draws_[finished_].open.empty()) ++finished_;
    // A slot's draws lie together, so the logits are complete up to the first unfinished canvas.
    size_t complete = logits_.size();
    for (size_t i = finished_; i < std::min(draws_.size(), finished_ + output_.draws); ++i) {
      for (const OpenSlot& slot : draws_[i].open) complete = std::min(complete, slot.first_logit);
    }
    const auto fresh = std::span(logits_).first(complete).subspan(output_.logits.size());
    output_.logits.insert(output_.logits.end(), fresh.begin(), fresh.end());
  }

  bool NextRound() override {
    if (finished_ == draws_.size()) return false;
    ++step_;
    LayOut();
    return true;
  }

 private:
  struct OpenSlot {
    int offset;
    std::span<const Token> labels;
    size_t first_logit;
  };

  // One canvas under one draw of the noise.
  struct Draw {
    int node;
    int index;
    Noise noise;
    std::vector<Token> tokens;
    std::vector<OpenSlot> open;
    std::vector<float> hint;
  };

  size_t SlotsToSettle(const Draw& draw) const {
    const size_t steps_left = steps_ - step_;
    return (draw.open.size() + steps_left - 1) / steps_left;
  }

  bool NeedsHint(const Draw& draw) const {
    return limits_.diffusion.random_noise && SlotsToSettle(draw) < draw.open.size();
  }

  Layout::Node Noised(Draw& draw, int parent) const {
    Layout::Node node{
        .parent = parent, .tokens = draw.tokens, .canvas = true, .hint = std::move(draw.hint)};
    for (const OpenSlot& slot : draw.open)
      node.readouts.push_back({.offset = slot.offset, .labels = slot.labels});
    for (int i = 0; i < std::ssize(node.tokens); ++i) {
      if (NeedsHint(draw))
        node.readouts.push_back({.offset = i, .kind = Readout::Kind::kSoftEmbedding});
      if (node.tokens[i] != CanvasTree::kNoise) continue;
      node.tokens[i] = limits_.diffusion.random_noise
                           ? draw.noise.Of(step_).Below(limits_.vocab_size, i)
                           : limits_.diffusion.mask;
    }
    return node;
  }

  // The clean text, and the canvases that have slots left.
  void LayOut() {
    layout_.nodes.clear();
    next_ = 0;
    std::vector<int> places;  // Of the tree's nodes in the layout.
    auto draw = draws_.begin();
    for (const CanvasTree::Node& node : tree_.nodes) {
      const int parent = node.parent < 0 ? -1 : places[node.parent];
      for (; draw != draws_.end() && draw->node == std::ssize(places); ++draw) {
        if (!draw->open.empty()) layout_.nodes.push_back(Noised(*draw, parent));
      }
      places.push_back(static_cast<int>(layout_.nodes.size()));
      if (node.slots.empty())
        layout_.nodes.push_back({.parent = parent, .tokens = node.tokens, .block = node.block});
    }
  }

  // Takes the read-outs of `draw` from the front of `values`.
  void Settle(Draw& draw, std::span<const std::vector<float>>& values) {
    const size_t num_open = draw.open.size();
    const auto hints = values.subspan(num_open, NeedsHint(draw) ? draw.tokens.size() : 0);
    draw.hint.clear();
    for (const auto& row : hints) draw.hint.insert(draw.hint.end(), row.begin(), row.end());

    std::vector<std::pair<double, size_t>> ranked;  // By the surprise of the likeliest label.
    ranked.reserve(num_open);
    for (size_t i = 0; i < num_open; ++i)
      ranked.emplace_back(Spread(values[i]).log_total - std::ranges::max(values[i]), i);
    std::ranges::sort(ranked);
    ranked.resize(SlotsToSettle(draw));
    for (const auto& [doubt, index] : ranked) {
      const OpenSlot& slot = draw.open[index];
      const std::vector<float>& logits = values[index];
      draw.tokens[slot.offset] = slot.labels[std::ranges::max_element(logits) - logits.begin()];
      for (size_t i = 0; i < logits.size(); ++i)
        logits_[slot.first_logit + i * output_.draws + draw.index] = logits[i];
    }
    std::erase_if(draw.open, [&](const OpenSlot& slot) {
      return draw.tokens[slot.offset] != CanvasTree::kNoise;
    });
    values = values.subspan(num_open + hints.size());
  }

  const CanvasTree tree_;
  const Model::Limits limits_;
  const int steps_;
  int step_ = 0;
  std::vector<Draw> draws_;  // By node, and then by index.
  size_t next_ = 0;          // The next of them to be read in this round.
  size_t finished_ = 0;      // Those before this have no slot left.
  std::vector<float> logits_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> StartDenoising(CanvasTree tree, int depth,
                                                     const Denoising& denoising,
                                                     const Model::Limits& limits) {
  if (denoising.steps < 1 || denoising.draws < 0 || denoising.draws > Denoising::kMaxDraws) {
    return Invalid("a canvas cannot be read in ", denoising.steps, " steps and ", denoising.draws,
                   " draws");
  }
  return std::make_unique<CanvasTask>(std::move(tree), depth, denoising, limits);
}

}  // namespace canvass
