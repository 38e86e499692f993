// Gives the engine a thread of its own.
#pragma once

#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/engine.h"

namespace canvass {

// Jobs that arrive during a pass join the next one. Thread-safe.
class Batcher {
 public:
  // `engine` must outlive the batcher, and nothing else may step it.
  explicit Batcher(Engine& engine);
  // No call to Run() may still be waiting.
  ~Batcher();

  // Blocks until the job is finished. `job.finish` is ignored.
  absl::StatusOr<JobResult> Run(Job job);

 private:
  void Loop();

  Engine& engine_;
  absl::Mutex mutex_;
  std::vector<Job> arrivals_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace canvass
