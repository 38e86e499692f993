// What is sent to workers, and what comes back.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/profile/choice.h"
#include "common/time.h"
#include "common/token_tree.h"

namespace canvass {

class Prompter;

// A model as its workers describe it. Workers with equal fingerprints can stand in for each other.
struct ServedModel {
  std::string name;
  std::string revision;
  std::string fingerprint;
  std::string model_type;
  std::string dtype;
  int max_tokens = 0;
  std::vector<std::string> strategies;
  std::shared_ptr<const Prompter> prompter;

  // Whether `wanted` is its name, with or without the revision.
  bool HasName(const std::string& wanted) const {
    return wanted == name || name.starts_with(wanted + "@") || wanted == name + "@" + revision;
  }
};

// Who is waiting for a request.
struct Caller {
  std::string request_id;
  std::string scope;  // Of the prefix cache.
  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> gone = [] { return false; };  // May be asked from any thread.

  // DEADLINE_EXCEEDED or CANCELLED, once there is no point in going on.
  absl::Status Waiting() const {
    if (Clock::now() >= deadline) return absl::DeadlineExceededError("the deadline has passed");
    return gone() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  }
};

// One token tree to compute. What it refers to must outlive it.
struct Work {
  const Caller& caller;
  const ServedModel& model;
  const TokenTree& tree;
  int questions = 0;
  Wishes wishes;
  bool background = false;
  // If set, given the logits so far as they arrive. After a retry they start again from none.
  std::function<void(std::span<const float>)> progress;
};

struct WorkerReply {
  std::vector<float> logits;
  int cached_tokens = 0;
  double queue_ms = 0;
  double compute_ms = 0;
  double own_ms = 0;  // The part of `compute_ms` that its own tokens took.
};

}  // namespace canvass
