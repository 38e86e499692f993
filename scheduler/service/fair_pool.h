// A fixed number of threads on which accounts take turns.
#pragma once

#include <list>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"

namespace canvass {

// A task cannot be interrupted, so the last free thread is kept for an account that has none
// running. It is thread-safe. Its destructor runs the tasks that are left.
class FairPool {
 public:
  // The threads' niceness is raised by `niceness`.
  FairPool(int threads, int niceness);
  ~FairPool();

  // `task` must not throw.
  void Post(const std::string& account, absl::AnyInvocable<void()> task);

 private:
  struct Line {
    std::list<absl::AnyInvocable<void()>> tasks;
    int running = 0;
  };
  using Lines = std::map<std::string, Line>;

  void Work();
  // The first in `turns_` that may start a task now, or else its end.
  std::list<Lines::iterator>::iterator NextTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  Lines lines_ ABSL_GUARDED_BY(mutex_);
  std::list<Lines::iterator> turns_ ABSL_GUARDED_BY(mutex_);  // Those that have tasks waiting.
  int free_threads_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace canvass
