// Lays several training examples out as one pass, in which they share their beginnings.
#pragma once

#include <vector>

#include "worker/pass.h"

namespace canvass {

// A text for block diffusion. The model reads it twice at the same positions, noised and clean. The
// clean half is causal, and a noised block sees itself and the clean text before it.
struct NoisedText {
  std::vector<Token> clean;
  std::vector<Token> noised;  // At least as long. Where it differs, the clean token is predicted.
  int first_block = 0;        // The length of that one; the others have `block` tokens.
  int block = 0;
};

class TrainingPass {
 public:
  struct Prediction {
    size_t output;  // All the logits at a noised position.
    Token target;
  };

  // Returns a ticket for each of the tree's logits.
  std::vector<int> Add(const TokenTree& tree);
  // A block with nothing to predict is left out, since nothing else sees it.
  void Add(const NoisedText& text);
  int tokens() const { return builder_.NumTokens() - 1 + block_tokens_; }

  // Call once, after which nothing can be added. The result refers to this.
  const Pass& Finish();
  // Where a ticket's logit lies among the outputs.
  std::pair<size_t, size_t> Place(int ticket) const {
    return places_[built_.logit_of_ticket[ticket]];
  }
  const std::vector<Prediction>& predictions() const { return predictions_; }

 private:
  struct Block {
    int anchor;  // A ticket for the clean text before it, or -1.
    std::vector<Token> tokens;
    std::vector<std::pair<int, Token>> targets;  // By offset.
  };

  TokenTreeBuilder builder_{{0}};  // Its root stands for the empty text.
  std::vector<Block> blocks_;
  int block_tokens_ = 0;

  TokenTreeBuilder::Built built_;
  Pass pass_;
  std::vector<std::pair<size_t, size_t>> places_;
  std::vector<Prediction> predictions_;
};

}  // namespace canvass
