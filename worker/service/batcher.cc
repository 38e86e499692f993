#include "worker/service/batcher.h"

#include <optional>

namespace canvass {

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
  std::vector<float> unread;
  size_t posted = 0;
  job.finish = [&](absl::StatusOr<JobResult> outcome) {
    const absl::MutexLock lock(mailbox);
    result = std::move(outcome);
  };
  job.progress = [&](std::span<const float> logits) {
    const absl::MutexLock lock(mailbox);
    unread.insert(unread.end(), logits.begin() + static_cast<ptrdiff_t>(posted), logits.end());
    posted = logits.size();
  };
  if (!progress) job.progress = nullptr;
  {
    const absl::MutexLock lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  const auto has_mail = [&] { return result.has_value() || !unread.empty(); };
  while (true) {
    std::vector<float> logits;
    {
      const absl::MutexLock lock(mailbox, absl::Condition(&has_mail));
      if (result) return *std::move(result);
      logits.swap(unread);
    }
    progress(logits);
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
