// A task that repeats on a thread of its own.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/time.h"

namespace canvass {

// Runs `task` at once, and again after each pause. Its destructor waits only for a run in progress.
class Periodic {
 public:
  Periodic(Clock::duration pause, std::function<void()> task)
      : thread_([pause, task = std::move(task)](const std::stop_token& stop) {
          std::mutex mutex;
          std::condition_variable_any alarm;
          std::unique_lock lock(mutex);
          do {
            task();
          } while (!alarm.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }));
        }) {}

  // Lets several wind down at once.
  void RequestStop() { thread_.request_stop(); }

 private:
  std::jthread thread_;
};

}  // namespace canvass
