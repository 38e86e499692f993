// Admits work, routes it to a worker, and sees it through.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "scheduler/dispatch/admission.h"
#include "scheduler/dispatch/worker_pool.h"

namespace canvass {

// Thread-safe.
class Dispatcher {
 public:
  struct Options {
    QueueLimits queue;
    // How long admitted work waits for a worker when its own has gone and no other is ready.
    Clock::duration patience = std::chrono::seconds(60);
    // A request that kills workers must not get to all of them.
    int max_attempts = 4;
    std::function<void(const Work&)> on_retry = [](const Work& /*work*/) {};
  };

  // Work that has a place in the queue and on a worker.
  struct Admitted {
    Demand demand;
    AdmissionQueue::Ticket ticket;
    Worker::Booking booking;
  };

  struct Outcome {
    WorkerReply reply;
    std::string worker;
    Choice choice;
    int attempts = 1;
  };

  // `pool` must outlive the dispatcher.
  Dispatcher(const WorkerPool& pool, Options options) : pool_(pool), options_(std::move(options)) {}

  // Does not block. Overloaded() if the queue is full or the work would miss its deadline in it;
  // UNAVAILABLE if no worker is ready; INVALID_ARGUMENT if its wishes cannot be met.
  absl::StatusOr<Admitted> Admit(const Work& work);

  // Blocks. If the worker dies or stalls, tries another with the same fingerprint. ABORTED after
  // too many attempts.
  absl::StatusOr<Outcome> Run(const Work& work, Admitted admitted);

  AdmissionQueue::Depth QueueDepth(const ServedModel& model) const {
    return queue_.depth(model.name);
  }
  int64_t QueueLimitTokens(const ServedModel& model) const;

 private:
  struct Route {
    std::shared_ptr<Worker> worker;
    Worker::Offer offer;
  };

  absl::StatusOr<Route> FindRoute(const Work& work, const Demand& demand) const;
  absl::StatusOr<Worker::Booking> Rebook(const Work& work, const Demand& demand);

  const WorkerPool& pool_;
  const Options options_;
  AdmissionQueue queue_;
  std::mutex routing_;  // Held from quotes to booking, so that each request sees the one before.
};

}  // namespace canvass
