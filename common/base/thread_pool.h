// A fixed number of threads that run tasks in order of arrival.
#pragma once

#include <deque>
#include <thread>
#include <vector>
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"

namespace canvass {

// It is thread-safe. Its destructor runs the tasks that are left.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
  }
  ~ThreadPool() {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }

  // `task` must not throw.
  void Post(absl::AnyInvocable<void()> task) {
    const absl::MutexLock lock(mutex_);
    tasks_.push_back(std::move(task));
  }

 private:
  void Work() {
    const auto has_news = [this] { return stopping_ || !tasks_.empty(); };
    while (true) {
      absl::ReleasableMutexLock lock(mutex_, absl::Condition(&has_news));
      if (tasks_.empty()) return;
      absl::AnyInvocable<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.Release();
      task();
    }
  }

  absl::Mutex mutex_;
  std::deque<absl::AnyInvocable<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace canvass
