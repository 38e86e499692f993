// Gives the engine a thread of its own.
#pragma once

#include <atomic>

#include "common/base/thread_pool.h"
#include "worker/service/metrics.h"

namespace canvass {

// Each pass is a task, so jobs that arrive during one are taken in before the next. It is
// thread-safe.
class EngineThread {
 public:
  // Both must outlive this, and nothing else may step the engine.
  EngineThread(Engine& engine, WorkerMetrics& metrics) : engine_(engine), metrics_(metrics) {}
  ~EngineThread() { stopping_ = true; }

  // Returns at once.
  void Submit(Job job) {
    thread_.Post([this, job = std::move(job)]() mutable {
      const bool was_idle = engine_.idle();
      engine_.Submit(std::move(job));
      if (was_idle) PostPass();
    });
  }

  // A number that is different for each pass, and 0 between passes.
  int64_t running_pass() const { return running_pass_; }

 private:
  void PostPass() {
    if (engine_.idle() || stopping_) return;
    thread_.Post([this] {
      running_pass_ = ++passes_;
      metrics_.CountPass(engine_.Step());
      running_pass_ = 0;
      metrics_.ReadCache(engine_);
      PostPass();
    });
  }

  Engine& engine_;
  WorkerMetrics& metrics_;
  int64_t passes_ = 0;
  std::atomic<int64_t> running_pass_ = 0;
  std::atomic<bool> stopping_ = false;
  ThreadPool thread_{1};
};

}  // namespace canvass
