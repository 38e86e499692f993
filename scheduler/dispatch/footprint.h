// The size and the cache keys of some work, which routing goes by.
#pragma once

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "scheduler/dispatch/prefix_index.h"
#include "scheduler/dispatch/work.h"

namespace canvass {

// It is found once, since that takes time in proportion to the work.
struct Footprint {
  struct OfTree {
    StateKey state;
    Shape shape;  // With nothing cached.
    int depth;

    // Tokens that stop early are cached apart, as in the worker.
    static std::string ScopeOf(const Work& work, const TokenTree& tree) {
      const int percent = tree.LayersPercent();
      const std::string& scope = work.caller.account.scope;
      return percent == 100 ? scope : absl::StrCat(percent, "% of ", scope);
    }

    OfTree(const Work& work, const TokenTree& tree)
        : state(ScopeOf(work, tree), tree.nodes[0].tokens, work.CoarseAfter()),
          depth(tree.Depth()) {
      const int state_tokens = static_cast<int>(tree.nodes[0].tokens.size());
      shape = {state_tokens, 0, work.questions, tree.NumTokens() - state_tokens,
               tree.LayersPercent()};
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
