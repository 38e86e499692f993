// Runs token trees and generations through a model, several to a pass.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/token_tree.h"
#include "worker/cache/prefix_cache.h"
#include "worker/generate/generation.h"
#include "worker/models/model.h"
#include "worker/strategies/strategies.h"

namespace canvass {

struct JobResult : JobOutput {
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
  double own_ms = 0;  // Of each pass that it was in, the share that its work made up.
};

struct Job {
  TokenTree tree;
  std::string strategy;
  Denoising denoising;
  // If set, `tree` is just a prompt, and there is no strategy.
  std::optional<Generation> generation;
  std::string scope;        // Jobs share cached prefixes only within a scope.
  bool background = false;  // Runs only while no other job can.
  // Called exactly once.
  std::function<void(absl::StatusOr<JobResult>)> finish;
  // If set, asked before each pass. It is not called after `finish`.
  std::function<bool()> cancelled;
  // If set, given the output so far after each pass that leaves the job unfinished.
  std::function<void(const JobOutput&)> progress;
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
};

struct PassReport {
  int tokens = 0;
  int jobs = 0;
  double ms = 0;
};

// Fills each pass with the short jobs in order of arrival, and a chunk of a long one: a job with
// more to compute than one pass holds. Generations go between the two, once past their prompts. Not
// thread-safe, apart from max_tokens().
class Engine {
 public:
  // `model` must outlive the engine. A pass holds at most `pass_tokens`, which must be positive,
  // unless a diffusion model's blocks, which are never cut, make it longer.
  Engine(Model& model, int pass_tokens);
  // Finishes what is left with UNAVAILABLE.
  ~Engine();

  // The longest prompt, from root to leaf, that the model and its cache allow.
  int max_tokens() const { return std::min(limits_.max_positions, limits_.num_pages); }
  // The share of the cache that holds prefixes, and the share that started jobs may pin.
  double cache_used() const { return 1.0 * cache_.used_pages() / limits_.num_pages; }
  double cache_promised() const;

  // A job that could never run is finished at once, with INVALID_ARGUMENT.
  void Submit(Job job);
  // Runs one pass and finishes the jobs that it completes.
  PassReport Step();
  bool idle() const;

  // Submits a tree and steps until the engine is idle.
  absl::StatusOr<JobResult> Run(TokenTree tree, std::string strategy,
                                const Denoising& denoising = {});

 private:
  struct Active;
  struct Draft;

  absl::Status Prepare(Active& active) const;
  void Advance(Active& active, std::span<const std::vector<float>> values);
  int LayersInTurn(bool background) const;
  void Fill(Draft& draft, bool background);
  void Add(Draft& draft, Active& active, int max_tokens);
  bool CanStart(const Active& active) const;
  int64_t PromisedPages() const;
  int ChunkTokens(const Active& active) const;
  void FailStarted(const absl::Status& status);

  Model& model_;
  const Model::Limits limits_;
  const std::vector<Planner> planners_;
  const int pass_tokens_;
  PrefixCache cache_;
  std::list<Active> jobs_;  // Oldest first.
  int64_t steps_ = 0;
  int wary_passes_ = 0;  // For how many more passes to expect short jobs.
};

}  // namespace canvass
