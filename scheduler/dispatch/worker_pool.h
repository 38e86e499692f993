// The workers that a scheduler sends token trees to.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "scheduler/prompt/prompt.h"

namespace grpc {
class ServerContext;
}

namespace canvass {

// A model as its workers describe it.
struct ServedModel {
  std::string name;
  std::string fingerprint;
  std::string model_type;
  std::string dtype;
  int max_tokens;
  std::vector<std::string> strategies;
  Prompter prompter;
};

struct WorkerReply {
  std::string worker;
  std::vector<float> logits;
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
};

// Watches a fixed list of workers, and learns from each which model it holds. Thread-safe.
class WorkerPool {
 public:
  // Told OK when some worker is ready, UNAVAILABLE when none is, and why if none is because the
  // model they hold cannot be used. Called on a change, and never twice at once.
  using Listener = std::function<void(const absl::Status&)>;

  explicit WorkerPool(const std::vector<std::string>& addresses);
  ~WorkerPool();

  // Watches the workers until the result is destroyed, which must come before the pool is.
  std::vector<std::jthread> Watch(Listener listener);

  // The models that some ready worker holds, in the order of the addresses.
  std::vector<std::shared_ptr<const ServedModel>> Models() const;

  // `name` is a model's name, with or without its revision. An empty one means the first worker's
  // model. NOT_FOUND or UNAVAILABLE if there is none.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const std::string& name) const;

  // Runs the tree on the least busy worker of that model, and on another if that one has gone.
  // The deadline and cancellation of `caller` carry over.
  absl::StatusOr<WorkerReply> Run(const ServedModel& model, const TokenTree& tree,
                                  const std::string& strategy, const grpc::ServerContext& caller);

 private:
  struct Worker;

  absl::StatusOr<std::shared_ptr<const ServedModel>> Describe(Worker& worker);
  void Check(Worker& worker);
  Worker* Claim(const ServedModel& model, const std::vector<Worker*>& tried);

  std::vector<std::unique_ptr<Worker>> workers_;
  mutable absl::Mutex mutex_;
  Listener listener_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace canvass
