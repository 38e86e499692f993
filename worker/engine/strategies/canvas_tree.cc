#include "worker/engine/strategies/canvas_tree.h"

#include <algorithm>

#include "common/base/status.h"

namespace canvass {
namespace {

using Reading = Diffusion::Attention;

// Noise after the last slot, so that the model does not take an answer for the end of its text.
constexpr size_t kTrailingNoise = 2;
// A fully bidirectional model reads a question again for each place where its labels part.
constexpr size_t kMaxLaidOutTokens = 1 << 22;

// Text on its way into the tree.
struct Draft {
  int parent = -1;
  std::vector<Token> tokens;
  std::vector<CanvasTree::AnswerSlot> slots;

  void Append(std::span<const Token> more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  void AppendSlot(std::span<const Token> labels) {
    slots.push_back({static_cast<int>(tokens.size()), labels});
    tokens.push_back(CanvasTree::kNoise);
  }
};

class CanvasWriter {
 public:
  explicit CanvasWriter(const Diffusion& diffusion)
      : attention_(diffusion.attention), block_(diffusion.block) {}

  // How many of `length` tokens are read as clean text. The rest must share a block with what
  // follows. Before a slot, a causal model leaves up to `lead` to begin the canvas.
  size_t CleanLength(size_t length, size_t lead) const {
    if (attention_ == Reading::kBidirectional) return 0;
    return length -
           (attention_ == Reading::kBlockCausal ? length % block_ : std::min(lead, length));
  }

  bool Fits(size_t tokens) const {
    return attention_ == Reading::kBidirectional || tokens <= block_;
  }

  // Moves the first `length` tokens of `draft` into the tree.
  void AddClean(Draft& draft, size_t length) {
    if (length == 0) return;
    const auto end = draft.tokens.begin() + static_cast<ptrdiff_t>(length);
    const size_t block = attention_ == Reading::kBlockCausal ? block_ : length;
    Add({.parent = draft.parent,
         .tokens = {draft.tokens.begin(), end},
         .block = attention_ == Reading::kCausalPrefix ? 0 : static_cast<int>(block)});
    draft.tokens.erase(draft.tokens.begin(), end);
    draft.parent = static_cast<int>(tree_.nodes.size()) - 1;
  }

  // As AddClean(), but a state is never left out: one shorter than a block is a block of its own.
  void AddState(Draft& draft, size_t length) {
    AddClean(draft, length > 0 ? length : draft.tokens.size());
  }

  void AddCanvas(Draft draft) {
    const size_t padded = draft.tokens.size() + kTrailingNoise;
    const bool whole = attention_ == Reading::kBlockCausal || !Fits(padded);
    draft.tokens.resize(whole ? block_ : padded, CanvasTree::kNoise);
    Add({.parent = draft.parent,
         .tokens = std::move(draft.tokens),
         .slots = std::move(draft.slots)});
  }

  absl::Status CheckSize() const {
    if (num_tokens_ <= kMaxLaidOutTokens) return absl::OkStatus();
    return Invalid("the request's canvases take over ", kMaxLaidOutTokens,
                   " tokens; send fewer questions or options");
  }

  CanvasTree Finish() && { return std::move(tree_); }

 private:
  void Add(CanvasTree::Node node) {
    num_tokens_ += node.tokens.size();
    tree_.nodes.push_back(std::move(node));
  }

  Reading attention_;
  size_t block_;
  size_t num_tokens_ = 0;
  CanvasTree tree_;
};

}  // namespace

absl::StatusOr<CanvasTree> IsolatedCanvases(const TokenTree& tree, const Diffusion& diffusion) {
  CanvasWriter writer(diffusion);
  std::vector<std::pair<int, Draft>> path;  // Each node on it, and what it left to its children.
  for (int i = 0; i < std::ssize(tree.nodes); ++i) {
    const TokenTree::Node& node = tree.nodes[i];
    while (!path.empty() && path.back().first != node.parent) path.pop_back();
    Draft draft = path.empty() ? Draft() : path.back().second;
    draft.Append(node.tokens);
    const size_t clean = writer.CleanLength(draft.tokens.size(), node.labels.empty() ? 0 : 1);
    if (i == 0) {
      writer.AddState(draft, clean);
    } else {
      writer.AddClean(draft, clean);
    }
    path.emplace_back(i, draft);
    if (node.labels.empty()) continue;
    draft.AppendSlot(node.labels);
    writer.AddCanvas(std::move(draft));
    CANVASS_RETURN_IF_ERROR(writer.CheckSize());
  }
  return std::move(writer).Finish();
}

absl::StatusOr<CanvasTree> JointCanvases(const TokenTree& tree, const Diffusion& diffusion) {
  for (int i = 0; i < std::ssize(tree.nodes); ++i) {
    if (tree.nodes[i].parent != i - 1 || tree.nodes[i].labels.empty() != (i == 0))
      return Invalid("a joint canvas takes a prompt and then a chain of nodes with labels");
  }
  CanvasWriter writer(diffusion);
  Draft prompt{.tokens = tree.nodes[0].tokens};
  if (diffusion.attention != Reading::kBidirectional || tree.nodes.size() == 1)
    writer.AddState(prompt, writer.CleanLength(prompt.tokens.size(), 0));

  for (auto line = tree.nodes.begin() + 1; line != tree.nodes.end();) {
    Draft draft = prompt;
    draft.Append(line->tokens);
    writer.AddClean(draft, writer.CleanLength(draft.tokens.size(), diffusion.block - 1));
    draft.AppendSlot(line->labels);
    for (++line;
         line != tree.nodes.end() && writer.Fits(draft.tokens.size() + line->tokens.size() + 1);
         ++line) {
      draft.Append(line->tokens);
      draft.AppendSlot(line->labels);
    }
    writer.AddCanvas(std::move(draft));
    CANVASS_RETURN_IF_ERROR(writer.CheckSize());
  }
  return std::move(writer).Finish();
}

}  // namespace canvass
