// Admits work, sends it to a worker, and sees it through.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include "scheduler/dispatch/admission.h"
#include "scheduler/dispatch/rates.h"
#include "scheduler/dispatch/suspicion.h"
#include "scheduler/dispatch/worker_pool.h"

namespace canvass {

// It is thread-safe, and nothing in it blocks. It must outlive the work that it has taken.
class Dispatcher {
 public:
  struct Options {
    QueueLimits queue;
    // How long admitted work waits for a worker when its own has gone and no other is ready.
    Clock::duration patience = std::chrono::seconds(60);
    int max_attempts = 8;
    std::function<void(const Work&)> on_retry = [](const Work& /*work*/) {};
    std::function<Clock::time_point()> now = Clock::now;
  };

  // When work may be refused for overload: also once it has waited too long, only by Submit()
  // itself, or never.
  enum class Refusal { kAnyTime, kOnlyAtOnce, kNever };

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

  // It refuses with Overloaded() if the work would wait too long for its turn or miss its deadline,
  // with UNAVAILABLE if no worker is ready, and with INVALID_ARGUMENT if no strategy fits.
  //
  // Otherwise it calls `done` once, from any thread, and `work` must live until then. If a worker
  // dies or stalls, another with the same fingerprint is tried. Work that kills them gets ABORTED.
  absl::Status Submit(const Work& work, Refusal refusal, Done done);

  AdmissionQueue::Depth QueueDepth(const ServedModel& model) const;
  int64_t QueueLimitTokens(const ServedModel& model) const;

 private:
  struct Request;
  // The requests to send, with OK, or to fail. That is done once the lock is released.
  using Decisions = std::vector<std::pair<std::shared_ptr<Request>, absl::Status>>;

  // Those down to Resume() need the lock.
  absl::Status Accept(const std::shared_ptr<Request>& request, Refusal refusal,
                      Decisions& decisions);
  absl::Status QueueFull(const Request& request) const;
  // Admits the model's waiting requests as far as there is room.
  void Promote(const ServedModel& model, Decisions& decisions);
  // Takes a request out of the queue, if it is in it.
  void Withdraw(Request& request);
  // Moves a held request on as far as it can go. A status means that it is held no longer.
  std::optional<absl::Status> Advance(Request& request, Clock::time_point now);
  void Resume(const std::shared_ptr<Request>& request, Decisions& decisions);

  void Carry(const Decisions& decisions);
  void EndAttempt(const std::shared_ptr<Request>& request, absl::StatusOr<wire::Timings> timings);
  // Resumes every held request.
  void Review();

  WorkerPool& pool_;
  const Options options_;
  // It guards the rest, and is held from quotes to booking so that each request sees the one
  // before.
  mutable std::mutex mutex_;
  std::map<std::string, AdmissionQueue> queues_;  // By model.
  // The requests that wait for their rate, for room or for a worker, in order of arrival.
  std::map<int64_t, std::shared_ptr<Request>> held_;
  int64_t requests_ = 0;
  Rates rates_;
  KnownKillers killers_;
  bool suspect_is_running_ = false;
};

}  // namespace canvass
