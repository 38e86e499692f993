#include "scheduler/service/fair_pool.h"

#include <sys/resource.h>

#include <algorithm>

namespace canvass {

FairPool::FairPool(int threads, int niceness) : free_threads_(threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this, niceness] {
      // On Linux this is the calling thread's alone.
      setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + niceness);
      Work();
    });
  }
}

FairPool::~FairPool() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void FairPool::Post(const std::string& account, absl::AnyInvocable<void()> task) {
  const absl::MutexLock lock(mutex_);
  const auto line = lines_.try_emplace(account).first;
  if (line->second.tasks.empty()) turns_.push_back(line);
  line->second.tasks.push_back(std::move(task));
}

std::list<FairPool::Lines::iterator>::iterator FairPool::NextTurn() {
  return std::ranges::find_if(turns_, [this](Lines::iterator line) {
    return free_threads_ > 1 || line->second.running == 0;
  });
}

void FairPool::Work() {
  const auto has_news = [this] {
    return NextTurn() != turns_.end() || (stopping_ && lines_.empty());
  };
  while (true) {
    absl::ReleasableMutexLock lock(mutex_, absl::Condition(&has_news));
    if (lines_.empty()) return;
    const auto turn = NextTurn();
    const auto entry = *turn;
    Line& line = entry->second;
    absl::AnyInvocable<void()> run = std::move(line.tasks.front());
    line.tasks.pop_front();
    turns_.erase(turn);
    if (!line.tasks.empty()) turns_.push_back(entry);
    ++line.running;
    --free_threads_;
    lock.Release();

    run();
    run = nullptr;  // Letting go of a call may answer it.

    const absl::MutexLock again(mutex_);
    ++free_threads_;
    if (--line.running == 0 && line.tasks.empty()) lines_.erase(entry);
  }
}

}  // namespace canvass
