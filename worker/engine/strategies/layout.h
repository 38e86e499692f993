// A tree as the model is to read it.
#pragma once

#include <vector>

#include "worker/pass.h"

namespace canvass {

struct Layout {
  struct Node {
    int parent = -1;
    std::vector<Token> tokens;  // Never empty.
    // If positive, the tokens are read in blocks of this many, each of which sees all of itself.
    int block = 0;
    // A canvas is a leaf that is read as one block, and is never cached.
    bool canvas = false;
    // A canvas is read anywhere. A causal node is read at its last token, whatever the offsets say.
    std::vector<Readout> readouts;
    std::vector<float> hint;  // Of a canvas, as in Segment.
    bool lasting = false;     // As in TokenTree.
    // Whether each read-out is the mean over all its tokens. It must be the last node, and the only
    // one that is read.
    bool pooled = false;
  };

  std::vector<Node> nodes;  // In depth-first order. The first is the state.
  // Whether the first node begins with all the tokens that it had in the round before, and is read
  // only after those.
  bool extends_previous = false;
  int layers = 0;  // As in Pass. It must be the same in every round.
};

}  // namespace canvass
