// What a job computes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "worker/engine/strategies/layout.h"

namespace canvass {

// What became of the drafts of a generation, in tokens. A draft shares the fate of one before it.
struct DraftCounts {
  int accepted = 0;
  int refused_by_model = 0;
  int refused_by_grammar = 0;
};

// The lists and the text only ever grow.
struct JobOutput {
  std::vector<float> logits;  // In the order of the tree's labels, each with its draws together.
  int draws = 1;
  std::vector<std::vector<float>> extras;  // In the order of the tree's.
  // Of a generation:
  std::vector<Token> tokens;
  std::string text;
  int evaluations = 0;
  bool stopped = false;   // By a stop token or text, and not by its length.
  int forced_tokens = 0;  // Written by a grammar, with no pass of their own.
  std::string_view drafter;
  DraftCounts drafts;
};

// One layout, or several rounds of them, each decided by the read-outs of the one before. It knows
// nothing of passes or of the cache.
class Task {
 public:
  virtual ~Task() = default;

  const Layout& layout() const { return layout_; }
  const JobOutput& output() const { return output_; }
  // The most tokens on one path that it may keep in the cache.
  int depth() const { return depth_; }

  // Takes the values of the layout's next read-outs. A node's all come together.
  virtual void Take(std::span<const std::vector<float>> values) = 0;
  // Call once all have been taken. Returns whether layout() is now another round to compute.
  virtual bool NextRound() { return false; }
  // Once there is no next round: whether the output is good.
  virtual absl::Status status() const { return absl::OkStatus(); }
  // Tells it its share of the time of a pass, before the values of that pass.
  virtual void Spend(double /*ms*/) {}

 protected:
  explicit Task(int depth) : depth_(depth) {}

  Layout layout_;
  JobOutput output_;

 private:
  int depth_;
};

}  // namespace canvass
