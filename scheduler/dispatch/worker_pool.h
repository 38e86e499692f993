// The workers that a scheduler knows of, and the models that they hold.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include <vector>

#include "common/base/periodic.h"
#include "scheduler/dispatch/worker.h"

namespace canvass {

struct WorkerAddress {
  std::string address;
  std::string host;  // The DNS name that it was found under, if any.
};

// Checks on each worker from a thread of its own. Thread-safe.
class WorkerPool {
 public:
  struct Options {
    std::function<std::unique_ptr<WorkerLink>(const WorkerAddress&)> connect;
    // Called once for each model.
    std::function<absl::StatusOr<std::shared_ptr<const Prompters>>(const wire::DescribeResponse&)>
        make_prompters;
    // Without it, workers are checked only by CheckAll().
    std::optional<Clock::duration> check_interval = std::chrono::milliseconds(200);
    // A worker that leaves a check unanswered for this long has stalled.
    Clock::duration timeout = std::chrono::seconds(3);
  };

  explicit WorkerPool(Options options) : options_(std::move(options)) {}
  ~WorkerPool();

  // A worker that is no longer listed may finish the requests that are bound to it.
  void SetAddresses(const std::vector<WorkerAddress>& addresses);

  // Checks every worker now, and blocks. Nothing else may check or list workers meanwhile.
  void CheckAll();
  // `listener` is called after each check and each new list, until it is replaced by null.
  void SetListener(std::function<void()> listener);

  // Those that are listed, in the order that they first were.
  std::vector<std::shared_ptr<Worker>> Workers() const { return Members(/*listed=*/true); }
  // Those that were until just now, or that are still finishing requests.
  std::vector<std::shared_ptr<Worker>> Leaving() const { return Members(/*listed=*/false); }

  // OK if some worker is ready. Otherwise UNAVAILABLE, or INVALID_ARGUMENT with the reason if a
  // worker holds a model that cannot be used.
  absl::Status Readiness() const;

  // The models that some ready worker holds, in the order of the workers. Each has the highest
  // `max_tokens` among its workers.
  std::vector<std::shared_ptr<const ServedModel>> Models() const;

  // `name` is a model's name, with or without its revision. An empty one means the first worker's
  // model. Of several revisions, it gives the one with the most ready workers, so that a rolling
  // upgrade does not leave all the load on the last old one. NOT_FOUND or UNAVAILABLE if there is
  // none.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const std::string& name) const;

 private:
  struct History;
  struct Member {
    std::shared_ptr<Worker> worker;
    std::shared_ptr<History> history;
    bool listed = true;
    std::optional<Periodic> watcher;
  };

  void List(const std::vector<WorkerAddress>& addresses);
  void Notify();
  std::vector<std::shared_ptr<Worker>> Members(bool listed) const;
  void Check(Worker& worker, History& history);
  absl::Status Meet(Worker& worker, const std::string& fingerprint);

  const Options options_;
  std::mutex meeting_;  // Held while a model is fetched, so that it is fetched once.
  std::mutex notifying_;
  std::function<void()> listener_;  // It is guarded by notifying_.
  mutable std::mutex mutex_;
  std::list<Member> members_;  // Guarded by mutex_.
};

}  // namespace canvass
