// Runs token trees and generations through a model, several to a pass.
#pragma once

#include <list>
#include <set>
#include <vector>

#include "worker/engine/fair_shares.h"
#include "worker/engine/job_sequence.h"

namespace canvass {

struct PassReport {
  int tokens = 0;
  int jobs = 0;
  double ms = 0;
  bool out_of_memory = false;
};

// Carries out what PlanBatch() decides. It is not thread-safe, apart from max_tokens().
class Engine {
 public:
  // `model` must outlive the engine. A pass holds at most `pass_tokens`, which must be positive,
  // unless a diffusion model's blocks, which are never cut, make it longer.
  Engine(Model& model, int pass_tokens, ChunkCosts costs = {});
  // Finishes what is left with UNAVAILABLE.
  ~Engine();

  int max_tokens() const { return limits_.max_tokens(); }
  // The share of the cache that holds prefixes, and the share that running jobs pin.
  double cache_used() const { return 1.0 * cache_.used_pages() / limits_.num_pages; }
  double cache_pinned() const;

  // A job that could never run is finished at once, with INVALID_ARGUMENT.
  void Submit(Job job);
  // Runs one pass and finishes the jobs that it completes. If the pass fails, its jobs are tried
  // again by halves, and only one that fails alone is given the error. If it runs out of memory,
  // they first go on in smaller passes.
  PassReport Step();
  bool idle() const { return sequences_.empty(); }

  // Submits a tree and steps until the engine is idle.
  absl::StatusOr<JobResult> Run(TokenTree tree, std::string strategy,
                                const Denoising& denoising = {});

 private:
  // The sequences in a pass, with their shares of its work.
  using Members = std::vector<std::pair<JobSequence*, double>>;

  // Preempts those that must be, and fills `pass` up to `pass_tokens`. If that throws, `members`
  // has those that may be to blame.
  void Schedule(Pass& pass, int pass_tokens, int& tokens, Members& members);
  void Recover(const Pass& pass, int tokens, const Members& members, const absl::Status& failure);
  void FinishThoseOver() { sequences_.remove_if(std::mem_fn(&JobSequence::FinishIfOver)); }

  Model& model_;
  const Model::Limits limits_;
  const int pass_tokens_;
  const ChunkCosts costs_;
  PrefixCache cache_;
  FairShares shares_;
  std::list<JobSequence> sequences_;  // In order of arrival.
  // The halves of failed passes. While there are any, the last has the next pass to itself.
  std::vector<std::set<const JobSequence*>> suspects_;
  int64_t steps_ = 0;
  int64_t interactive_until_ = 0;  // A number of steps.
};

}  // namespace canvass
