// Lays a request out for a diffusion model: clean text, and canvases with a slot for each answer.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/model/diffusion.h"

namespace canvass {

struct CanvasTree {
  static constexpr Token kNoise = -1;

  struct AnswerSlot {
    int offset;
    std::span<const Token> labels;
  };

  // A node with slots is a canvas. It has kNoise at those, and after the last.
  struct Node {
    int parent = -1;
    std::vector<Token> tokens;
    int block = 0;  // Of clean text, as in Layout.
    std::vector<AnswerSlot> slots;
  };

  // In depth-first order, which keeps the slots in the order of the request's labels.
  std::vector<Node> nodes;
};

// In both, `tree` must be valid and outlive the result, and a slot follows each node with labels.

// A canvas for each slot, which sees only the tokens on its own path.
absl::StatusOr<CanvasTree> IsolatedCanvases(const TokenTree& tree, const Diffusion& diffusion);

// `tree` must be a chain: the prompt, and then for each slot the text before it. Those go on as few
// canvases as the model's block allows, each of which follows the prompt and sees no other.
absl::StatusOr<CanvasTree> JointCanvases(const TokenTree& tree, const Diffusion& diffusion);

}  // namespace canvass
