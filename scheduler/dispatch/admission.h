// Bounds the work that has been admitted and not yet finished.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/settings.h"

namespace canvass {

// The detail of a refusal that says which bound was met: "tokens", "requests" or "deadline".
inline constexpr const char* kRefusalReason = "refusal";

// RESOURCE_EXHAUSTED, with that detail and kRetryAfterMs.
absl::Status Overloaded(const char* reason, std::string_view why, double retry_after_ms);

// A queue for each model. Thread-safe; never waits for room.
class AdmissionQueue {
 public:
  struct Depth {
    int64_t tokens = 0;
    int requests = 0;
  };
  // A place in the queue, given up when the last copy goes. It must not outlive the queue.
  using Ticket = std::shared_ptr<void>;

  // A request counts for at most half of `limits.max_tokens`, so that any can run and none shuts
  // out the rest. Background requests are admitted only into the first half of each limit.
  absl::StatusOr<Ticket> Admit(const std::string& model, int64_t tokens, bool background,
                               const QueueLimits& limits, double retry_after_ms);

  Depth depth(const std::string& model) const;

 private:
  struct Line {
    std::list<int64_t> tokens;  // Of each request.
    // What one may count for. It follows the limit, which may have fallen since a request came in.
    int64_t most_tokens = 0;

    Depth Measure() const;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Line> lines_;
};

}  // namespace canvass
