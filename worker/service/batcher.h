// Gives the engine a thread of its own.
#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/engine.h"
#include "worker/service/metrics.h"

namespace canvass {

// Jobs that arrive during a pass join the next one. Thread-safe.
class Batcher {
 public:
  using Progress = std::function<void(const JobOutput&)>;

  // Both must outlive the batcher, and nothing else may step the engine.
  Batcher(Engine& engine, WorkerMetrics& metrics);
  // No call to Run() may still be waiting.
  ~Batcher();

  // Blocks until the job is finished. If `progress` is set, it is given each part of the output
  // that comes before the end, on this thread, and the result has the rest. `job.finish` and
  // `job.progress` are ignored.
  absl::StatusOr<JobResult> Run(Job job, const Progress& progress = nullptr);

  // A number that is different for each pass, and 0 between passes.
  int64_t running_pass() const { return running_pass_; }

 private:
  void Loop();

  Engine& engine_;
  WorkerMetrics& metrics_;
  std::atomic<int64_t> running_pass_ = 0;
  absl::Mutex mutex_;
  std::vector<Job> arrivals_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace canvass
