// Runs token trees through a model, several to a pass.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/token_tree.h"
#include "worker/cache/prefix_cache.h"
#include "worker/models/model.h"

namespace canvass {

struct JobResult {
  std::vector<float> logits;  // In the order of the tree's labels.
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
};

struct Job {
  TokenTree tree;
  std::string strategy;
  // Called exactly once.
  std::function<void(absl::StatusOr<JobResult>)> finish;
  // If set, asked before each pass. It is not called after `finish`.
  std::function<bool()> cancelled;
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
};

// Serves jobs in order of arrival; later ones fill the room that earlier ones leave in a pass.
// Not thread-safe, apart from max_tokens().
class Engine {
 public:
  // `model` must outlive the engine. A pass holds at most `pass_tokens`, which must be positive.
  Engine(Model& model, int pass_tokens);
  // Finishes what is left with UNAVAILABLE.
  ~Engine();

  // The longest prompt, from root to leaf, that the model and its cache allow.
  int max_tokens() const { return std::min(limits_.max_positions, limits_.num_pages); }

  // A job that could never run is finished at once, with INVALID_ARGUMENT.
  void Submit(Job job);
  // Runs one pass and finishes the jobs that it completes.
  void Step();
  bool idle() const;

  // Submits a tree and steps until the engine is idle.
  absl::StatusOr<JobResult> Run(TokenTree tree, std::string strategy);

 private:
  struct Active;

  void FinishAll(const absl::Status& status);

  Model& model_;
  const Model::Limits limits_;
  const int pass_tokens_;
  PrefixCache cache_;
  std::list<Active> jobs_;
};

}  // namespace canvass
