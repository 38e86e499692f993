// One job inside the engine: its task, its place in it, and the KV pages that it has pinned.
#pragma once

#include "worker/engine/batch_policy.h"
#include "worker/engine/job.h"
#include "worker/engine/strategies/strategies.h"

namespace canvass {

// Only the engine's thread uses it. The task refers to the job, so it cannot move.
class JobSequence {
 public:
  // `cache` and `limits` must outlive this.
  JobSequence(Job job, PrefixCache& cache, const Model::Limits& limits, int pass_tokens);
  JobSequence(const JobSequence&) = delete;
  JobSequence& operator=(const JobSequence&) = delete;

  SequenceState State() const;

  // Adds its next tokens to `pass`, as TreeWalk::AddTo() does, and returns how many.
  int AddTo(Pass& pass, int max_tokens);
  // Gives those tokens the pages that the job's probes left for them. Call once the pass is whole,
  // since nothing pins these pages.
  void Resume(Pass& pass);
  // Call once that pass has run. Takes its read-outs from the front of `output`.
  void Advance(std::span<const std::vector<float>>& output, double own_ms);

  // Unpins its pages, and undoes an AddTo() whose pass has failed. It will resume from whatever is
  // still cached.
  void Preempt();
  // No pass has more tokens than this while it is in the engine.
  int pass_tokens() const { return pass_tokens_; }
  void LimitPasses(int tokens) { pass_tokens_ = tokens; }
  void CountPassWithoutPages() { ++passes_without_pages_; }

  void Fail(absl::Status status) { outcome_ = std::move(status); }
  // If it is done, has failed or was cancelled, tells the job and returns true.
  bool FinishIfOver();

 private:
  absl::Status Prepare();
  const Layout& layout() const { return remainder_ ? *remainder_ : task_->layout(); }
  void BeginRound();
  void Take(std::span<const std::vector<float>> values, double own_ms);

  Job job_;
  PrefixCache& cache_;
  const Model::Limits& limits_;
  int pass_tokens_;
  CacheScope probes_scope_;  // Where its probes left their pages, if it resumes.
  Planner planner_;
  std::unique_ptr<Task> task_;
  Lane lane_ = Lane::kShortPrefill;

  // Of the present round:
  std::optional<Layout> remainder_;  // What was left when it was preempted.
  std::optional<TreeWalk> walk_;     // Set while it is running.
  int next_node_ = 0;                // As of the last pass that succeeded.
  int depth_ = 0;                    // The tokens on its longest path.
  int tokens_left_ = 0;              // If nothing were cached.
  int tokens_in_pass_ = 0;
  int resumed_in_pass_ = 0;

  int cached_on_arrival_ = 0;
  int passes_without_pages_ = 0;
  std::optional<Clock::time_point> start_;
  std::optional<int> cached_tokens_;  // Set once the first round is over.
  double own_ms_ = 0;
  int resumed_tokens_ = 0;
  std::optional<absl::Status> outcome_;
};

}  // namespace canvass
