// The size and the cache keys of some work, which routing goes by.
#pragma once

#include <algorithm>
#include <optional>

#include "scheduler/dispatch/prefix_index.h"
#include "scheduler/dispatch/work.h"

namespace canvass {

// It is found once, since that takes time in proportion to the work.
struct Footprint {
  struct OfTree {
    StateKey state;
    Shape shape;  // With nothing cached.
    int depth;

    OfTree(const Work& work, const TokenTree& tree)
        : state(work.caller.account.scope, tree.nodes[0].tokens, work.CoarseAfter()),
          depth(tree.Depth()) {
      const int state_tokens = static_cast<int>(tree.nodes[0].tokens.size());
      shape = {state_tokens, 0, work.questions, tree.NumTokens() - state_tokens};
    }
  };

  explicit Footprint(const Work& work) : plain(work, work.tree) {
    if (work.generating) {
      plain.shape.question_tokens = work.generating->new_tokens;
      // One that no worker could hold goes to any, which says why.
      plain.depth = std::min(plain.depth + work.generating->new_tokens, work.model.max_tokens());
    }
    if (work.joint_tree == nullptr) return;
    joint.emplace(work, *work.joint_tree);
    joint->shape.question_tokens *= std::min(work.denoising.steps, work.questions);
  }

  const OfTree& Of(const Choice::Candidate& strategy) const {
    return strategy.joint() ? *joint : plain;
  }

  OfTree plain;
  std::optional<OfTree> joint;
};

}  // namespace canvass
