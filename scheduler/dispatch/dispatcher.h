// Admits work, routes it to a worker, and sees it through.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include "scheduler/dispatch/admission.h"
#include "scheduler/dispatch/worker_pool.h"

namespace canvass {

// It is thread-safe, and nothing in it blocks. It must outlive the work that it has taken.
class Dispatcher {
 public:
  struct Options {
    QueueLimits queue;
    // How long admitted work waits for a worker when its own has gone and no other is ready.
    Clock::duration patience = std::chrono::seconds(60);
    // A request that kills workers must not get to all of them.
    int max_attempts = 4;
    std::function<void(const Work&)> on_retry = [](const Work& /*work*/) {};
    std::function<Clock::time_point()> now = Clock::now;
  };

  enum class WhenFull { kRefuse, kWait };

  struct Outcome {
    wire::Timings timings;
    std::string worker;
    Choice choice;
    int attempts = 1;
  };
  using Done = std::function<void(absl::StatusOr<Outcome>)>;

  // `pool` must outlive the dispatcher, and have no other.
  Dispatcher(WorkerPool& pool, Options options);
  ~Dispatcher() { pool_.SetListener(nullptr); }

  // It refuses with Overloaded() if the queue is full or the work would miss its deadline in it,
  // with UNAVAILABLE if no worker is ready, and with INVALID_ARGUMENT if no strategy fits.
  //
  // Otherwise it calls `done` once, from any thread, and `work` must live until then. If a worker
  // dies or stalls, another with the same fingerprint is tried; after too many it gives ABORTED.
  absl::Status Submit(const Work& work, WhenFull when_full, Done done);

  AdmissionQueue::Depth QueueDepth(const ServedModel& model) const {
    return queue_.depth(model.name());
  }
  int64_t QueueLimitTokens(const ServedModel& model) const;

 private:
  struct Request;
  struct Route {
    std::shared_ptr<Worker> worker;
    Worker::Offer offer;
  };

  absl::StatusOr<Route> FindRoute(const Work& work, const Footprint& footprint) const;
  // Gives it a place in the queue, unless it has one, and books a worker.
  absl::Status Place(Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send(const std::shared_ptr<Request>& request);
  void EndAttempt(const std::shared_ptr<Request>& request, absl::StatusOr<wire::Timings> timings);
  // Sends or fails those of the waiting requests that need wait no longer.
  void ReviewWaiting();

  WorkerPool& pool_;
  const Options options_;
  AdmissionQueue queue_;
  std::mutex
      mutex_;  // It is held from quotes to booking, so that each request sees the one before.
  // Those that wait for room in the queue, or after a failed attempt for a worker.
  std::list<std::shared_ptr<Request>> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace canvass
