// What a scheduler knows of one worker: its health, costs, cache and backlog.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scheduler/dispatch/footprint.h"
#include "scheduler/dispatch/live_profile.h"
#include "scheduler/dispatch/prefix_index.h"
#include "scheduler/dispatch/worker_link.h"

namespace canvass {

// UNAVAILABLE.
absl::Status NoWorker();

// Thread-safe. Always held by a shared_ptr.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  struct State {
    absl::Status status = NoWorker();          // OK if it can take requests.
    std::shared_ptr<const ServedModel> model;  // The last it held, even if it is down now.
    bool doubted = false;                      // Whether a call has been lost since its last check.
    int running = 0;                           // The calls in progress.
    // These only rise.
    int64_t runs = 0, checks = 0, deaths = 0;
  };

  // What some work would cost here.
  struct Offer {
    Shape shape;  // Under the chosen strategy.
    Choice choice;
    double wait_ms = 0;  // For the work that would go before it.
    double pass_ms = 0;  // Of one full pass.
  };

  // Work that counts towards the backlog until the last copy of `hold` goes.
  struct Booking {
    std::shared_ptr<Worker> worker;
    Offer offer;
    std::shared_ptr<void> hold;
  };

  Worker(std::string address, std::unique_ptr<WorkerLink> link)
      : address_(std::move(address)), link_(std::move(link)) {}

  const std::string& address() const { return address_; }
  WorkerLink& link() const { return *link_; }
  State state() const;
  // It must have held a model.
  Profile profile() const;
  bool busy() const;
  // The time of one token in a full pass, if it is ready with this model.
  std::optional<double> TokenMs(const ServedModel& model) const;

  // A new process answers at this address, with an empty cache.
  void Adopt(std::shared_ptr<const ServedModel> model, Profile profile);
  // Its process has ended, as opposed to having stalled or lost a connection.
  void CountDeath();
  // Gives the result of a check. OK needs an earlier Adopt(). Calls in progress go on.
  void SetStatus(absl::Status status, int64_t others_tokens = 0);

  // UNAVAILABLE unless it is ready with the work's model and can hold its prompts; otherwise as
  // Choose().
  absl::StatusOr<Offer> Quote(const Work& work, const Footprint& footprint) const;
  Booking Book(const Work& work, const Footprint& footprint, Offer offer);
  // Returns at once, and later calls `done` from any thread. It learns from the timings.
  // UNAVAILABLE means that the call was lost. `work` must live until then.
  void Run(const Work& work, const Offer& offer, int attempt,
           std::function<void(absl::StatusOr<wire::Timings>)> done);

 private:
  // The engine lets short requests overtake long ones, and both overtake the background.
  enum Lane { kShort, kLong, kBackground, kNumLanes };

  void CountRuns(int started, int running);
  bool Serves(const ServedModel& model) const;
  Shape ShapeHere(const Footprint::OfTree& tree) const;
  absl::Status Explain(const absl::Status& failure, const Caller& caller);
  Lane LaneOf(const Work& work, const Shape& shape) const;

  const std::string address_;
  const std::unique_ptr<WorkerLink> link_;

  mutable std::mutex mutex_;  // Guards the rest.
  State state_;
  std::optional<LiveProfile> costs_;
  PrefixIndex prefixes_{0};
  int64_t others_tokens_ = 0;
  std::array<int64_t, kNumLanes> booked_us_{};
};

}  // namespace canvass
