#include "worker/service/batcher.h"

#include "absl/synchronization/notification.h"

namespace canvass {

Batcher::Batcher(Engine& engine) : engine_(engine), thread_([this] { Loop(); }) {}

Batcher::~Batcher() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

absl::StatusOr<JobResult> Batcher::Run(Job job) {
  absl::StatusOr<JobResult> result;
  absl::Notification finished;
  job.finish = [&](absl::StatusOr<JobResult> outcome) {
    result = std::move(outcome);
    finished.Notify();
  };
  {
    const absl::MutexLock lock(mutex_);
    arrivals_.push_back(std::move(job));
  }
  finished.WaitForNotification();
  return result;
}

void Batcher::Loop() {
  while (true) {
    std::vector<Job> arrivals;
    {
      const bool busy = !engine_.idle();
      const auto has_work = [&] { return busy || stopping_ || !arrivals_.empty(); };
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (stopping_) return;
      arrivals.swap(arrivals_);
    }
    for (Job& job : arrivals) engine_.Submit(std::move(job));
    engine_.Step();
  }
}

}  // namespace canvass
