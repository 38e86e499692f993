#include "worker/tune/training_pass.h"

#include <algorithm>
#include <utility>

namespace canvass {

std::vector<int> TrainingPass::Add(const TokenTree& tree) {
  std::vector<TokenTreeBuilder::Cursor> ends;
  std::vector<int> tickets;
  for (const TokenTree::Node& node : tree.nodes) {
    ends.push_back(builder_.Extend(
        node.parent < 0 ? TokenTreeBuilder::kEndOfState : ends[node.parent], node.tokens));
    for (const Token label : node.labels) tickets.push_back(builder_.Read(ends.back(), label));
  }
  return tickets;
}

void TrainingPass::Add(const NoisedText& text) {
  const int length = static_cast<int>(text.clean.size());
  for (int begin = 0, end = text.first_block; begin < length;
       begin = std::exchange(end, end + text.block)) {
    const std::span<const Token> noised =
        std::span(text.noised).first(std::min<size_t>(end, text.noised.size())).subspan(begin);
    Block block{.anchor = -1, .tokens = {noised.begin(), noised.end()}};
    for (int at = begin; at < std::min(end, length); ++at) {
      if (text.noised[at] != text.clean[at]) block.targets.emplace_back(at - begin, text.clean[at]);
    }
    if (block.targets.empty()) continue;
    // An extra is only a way to end a node there, and to find it again.
    if (begin > 0)
      block.anchor = builder_.ReadExtra(
          builder_.Extend(TokenTreeBuilder::kEndOfState, std::span(text.clean).first(begin)), {});
    block_tokens_ += static_cast<int>(block.tokens.size());
    blocks_.push_back(std::move(block));
  }
}

const Pass& TrainingPass::Finish() {
  built_ = builder_.Build();
  size_t outputs = 0;
  std::vector<int> anchored;  // The segment of each extra.
  for (const TokenTree::Node& node : std::span(built_.tree.nodes).subspan(1)) {
    if (!node.extras.empty()) anchored.push_back(static_cast<int>(pass_.segments.size()));
    Segment& segment =
        pass_.segments.emplace_back(Segment{.tokens = node.tokens, .parent = node.parent - 1});
    if (node.labels.empty()) continue;
    segment.readouts.push_back(
        {.offset = static_cast<int>(node.tokens.size()) - 1, .labels = node.labels});
    for (size_t i = 0; i < node.labels.size(); ++i) places_.emplace_back(outputs, i);
    ++outputs;
  }
  for (const Block& block : blocks_) {
    Segment& segment = pass_.segments.emplace_back(
        Segment{.tokens = block.tokens,
                .parent = block.anchor < 0 ? Segment::kNone
                                           : anchored[built_.extra_of_ticket[block.anchor]],
                .bidirectional = true});
    for (const auto& [offset, target] : block.targets) {
      segment.readouts.push_back({.offset = offset, .kind = Readout::Kind::kAllLogits});
      predictions_.push_back({outputs++, target});
    }
  }
  return pass_;
}

}  // namespace canvass
