#include "common/text/token_tree.h"

#include <algorithm>
#include <utility>

#include "common/base/status.h"

namespace canvass {
namespace {

absl::Status CheckContents(const TokenTree& tree, int index, int vocab_size) {
  const TokenTree::Node& node = tree.nodes[index];
  const bool read = !node.labels.empty() || !node.extras.empty();
  if (tree.reading == TokenTree::Reading::kTwoWay && (node.parent > 0 || (index == 0 && read)))
    return Invalid("node ", index, " is neither a state that is not read nor a block after it");
  if (tree.reading == TokenTree::Reading::kMean &&
      (tree.nodes.size() != 2 || !node.labels.empty() || node.extras.empty() != (index == 0) ||
       std::ranges::count(node.extras, Extra()) > 0))
    return Invalid("a mean needs a prefix that is not read, and one node with hidden states");
  for (const auto* list : {&node.tokens, &node.labels}) {
    if (list == &node.labels && tree.reading == TokenTree::Reading::kPointer) break;
    for (const Token token : *list) {
      if (token < 0 || token >= vocab_size)
        return Invalid("node ", index, " has token ", token, ", but the model has only ",
                       vocab_size);
    }
  }
  return absl::OkStatus();
}

}  // namespace

int TokenTree::NumTokens() const {
  size_t total = 0;
  for (const Node& node : nodes) total += node.tokens.size();
  return static_cast<int>(total);
}

int TokenTree::Depth() const {
  std::vector<int> depths;
  int deepest = 0;
  for (const Node& node : nodes) {
    const int above = node.parent < 0 ? 0 : depths[node.parent];
    depths.push_back(above + static_cast<int>(node.tokens.size()));
    deepest = std::max(deepest, depths.back());
  }
  return deepest;
}

int TokenTree::LayersPercent() const {
  int percent = 0;
  for (const Node& node : nodes) {
    if (!node.labels.empty()) return 100;
    for (const Extra extra : node.extras)
      percent = std::max(percent, extra.depth_percent > 0 ? extra.depth_percent : 100);
  }
  return percent > 0 ? std::min(percent, 100) : 100;
}

absl::Status TokenTree::Validate(int vocab_size) const {
  if (nodes.empty()) return Invalid("the token tree has no nodes");
  std::vector<int> path = {-1};
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const Node& node = nodes[i];
    while (!path.empty() && path.back() != node.parent) path.pop_back();
    if (path.empty() || (i > 0 && node.parent < 0)) {
      return Invalid("node ", i, " has parent ", node.parent, ", against depth-first order");
    }
    path.push_back(i);
    if (node.tokens.empty()) return Invalid("node ", i, " has no tokens");
    if (node.lasting && node.parent > 0 && !nodes[node.parent].lasting)
      return Invalid("node ", i, " is lasting, and its parent is not");
    CANVASS_RETURN_IF_ERROR(CheckContents(*this, i, vocab_size));
  }
  return absl::OkStatus();
}

TokenTreeBuilder::TokenTreeBuilder(std::vector<Token> state)
    : state_(std::move(state)), places_{{.depth = static_cast<int>(state_.size())}} {}

int TokenTreeBuilder::FindOrAdd(ByToken& values, Token token, int value) {
  auto* place = std::ranges::lower_bound(values, token, {}, &ByToken::value_type::first);
  if (place == values.end() || place->first != token) place = values.insert(place, {token, value});
  return place->second;
}

TokenTreeBuilder::Cursor TokenTreeBuilder::Extend(Cursor from, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    const int depth = places_[from].depth + 1;
    from = FindOrAdd(places_[from].next, token, static_cast<int>(places_.size()));
    if (from == std::ssize(places_)) places_.push_back({.depth = depth});
  }
  return from;
}

TokenTreeBuilder::Cursor TokenTreeBuilder::Branch(Cursor from, std::span<const Token> tokens) {
  ByToken& next = places_[from].next;
  const auto first = static_cast<Cursor>(places_.size());
  next.insert(std::ranges::upper_bound(next, tokens[0], {}, &ByToken::value_type::first),
              {tokens[0], first});
  places_.push_back({.depth = places_[from].depth + 1});
  return Extend(first, tokens.subspan(1));
}

int TokenTreeBuilder::Read(Cursor at, Token label) {
  const int ticket = FindOrAdd(places_[at].tickets, label, num_tickets_);
  if (ticket == num_tickets_) ++num_tickets_;
  return ticket;
}

int TokenTreeBuilder::ReadExtra(Cursor at, Extra extra) {
  const int ticket = FindOrAdd(places_[at].extra_tickets, extra.depth_percent, num_extras_);
  if (ticket == num_extras_) ++num_extras_;
  return ticket;
}

int TokenTreeBuilder::NumTokens() const {
  return static_cast<int>(state_.size() + places_.size()) - 1;
}

TokenTreeBuilder::Built TokenTreeBuilder::Build() const {
  Built built{.logit_of_ticket = std::vector<int>(num_tickets_),
              .extra_of_ticket = std::vector<int>(num_extras_)};
  int num_logits = 0;
  int num_extras = 0;
  std::vector<std::pair<TokenTree::Node, Cursor>> pending = {{{.tokens = state_}, kEndOfState}};
  while (!pending.empty()) {
    auto [node, at] = std::move(pending.back());
    pending.pop_back();
    // A node runs until something is read or the prompts part. The state stays a node of its own.
    while (at != kEndOfState && places_[at].tickets.empty() && places_[at].extra_tickets.empty() &&
           !places_[at].kept && !places_[at].split && places_[at].next.size() == 1) {
      node.tokens.push_back(places_[at].next.begin()->first);
      at = places_[at].next.begin()->second;
    }
    for (const auto& [label, ticket] : places_[at].tickets) {
      node.labels.push_back(label);
      built.logit_of_ticket[ticket] = num_logits++;
    }
    for (const auto& [depth_percent, ticket] : places_[at].extra_tickets) {
      node.extras.push_back({depth_percent});
      built.extra_of_ticket[ticket] = num_extras++;
    }
    const int index = static_cast<int>(built.tree.nodes.size());
    for (const auto& [token, next] : places_[at].next) {
      pending.push_back({{.parent = index, .tokens = {token}}, next});
    }
    built.tree.nodes.push_back(std::move(node));
    for (int i = index; places_[at].kept && i > 0; i = built.tree.nodes[i].parent)
      built.tree.nodes[i].lasting = true;
  }
  return built;
}

}  // namespace canvass
