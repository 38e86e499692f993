// What a job computes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "worker/strategies/layout.h"

namespace canvass {

// `logits`, `tokens` and `text` only ever grow.
struct JobOutput {
  std::vector<float> logits;  // In the order of the tree's labels, each with its draws together.
  int draws = 1;
  // Of a generation:
  std::vector<Token> tokens;
  std::string text;
  int evaluations = 0;
  bool stopped = false;  // By a stop token or text, and not by its length.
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

 protected:
  explicit Task(int depth) : depth_(depth) {}

  Layout layout_;
  JobOutput output_;

 private:
  int depth_;
};

}  // namespace canvass
