#include "worker/service/batcher.h"

#include <optional>

namespace canvass {
namespace {

// Copies what is new in an output that grows.
class Follower {
 public:
  void AddNews(const JobOutput& from, JobOutput& to) {
    AddNews(from.logits, logits_, to.logits);
    AddNews(from.extras, extras_, to.extras);
    AddNews(from.tokens, tokens_, to.tokens);
    AddNews(from.text, bytes_, to.text);
    to.draws = from.draws;
    to.evaluations = from.evaluations;
    to.stopped = from.stopped;
    to.forced_tokens = from.forced_tokens;
    to.drafter = from.drafter;
    to.drafts = from.drafts;
  }

 private:
  template <typename List>
  static void AddNews(const List& from, ptrdiff_t& seen, List& to) {
    to.insert(to.end(), from.begin() + std::exchange(seen, std::ssize(from)), from.end());
  }

  ptrdiff_t logits_ = 0;
  ptrdiff_t extras_ = 0;
  ptrdiff_t tokens_ = 0;
  ptrdiff_t bytes_ = 0;
};

}  // namespace

Batcher::Batcher(Engine& engine, WorkerMetrics& metrics)
    : engine_(engine), metrics_(metrics), thread_([this] { Loop(); }) {}

Batcher::~Batcher() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

absl::StatusOr<JobResult> Batcher::Run(Job job, const Progress& progress) {
  // What the engine's thread leaves for this one, so that a slow reader never holds up a pass.
  absl::Mutex mailbox;
  std::optional<absl::StatusOr<JobResult>> result;
  JobOutput unread;
  Follower follower;
  job.finish = [&](absl::StatusOr<JobResult> outcome) {
    const absl::MutexLock lock(mailbox);
    if (outcome.ok()) {
      follower.AddNews(*outcome, unread);
      static_cast<JobOutput&>(*outcome) = std::exchange(unread, {});
    }
    result = std::move(outcome);
  };
  job.progress = [&](const JobOutput& output) {
    const absl::MutexLock lock(mailbox);
    follower.AddNews(output, unread);
  };
  if (!progress) job.progress = nullptr;
  {
    const absl::MutexLock lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  const auto has_mail = [&] {
    return result.has_value() || !unread.logits.empty() || !unread.tokens.empty();
  };
  while (true) {
    JobOutput part;
    {
      const absl::MutexLock lock(mailbox, absl::Condition(&has_mail));
      if (result) return *std::move(result);
      part = std::exchange(unread, {});
    }
    progress(part);
  }
}

void Batcher::Loop() {
  for (int64_t pass = 1;; ++pass) {
    std::vector<Job> arrivals;
    {
      const bool busy = !engine_.idle();
      const auto has_work = [&] { return busy || stopping_ || !arrivals_.empty(); };
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (stopping_) return;
      arrivals.swap(arrivals_);
    }
    for (Job& job : arrivals) engine_.Submit(std::move(job));
    running_pass_ = pass;
    metrics_.CountPass(engine_.Step());
    running_pass_ = 0;
    metrics_.ReadCache(engine_);
  }
}

}  // namespace canvass
