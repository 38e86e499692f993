#include "scheduler/dispatch/admission.h"

#include <algorithm>

#include "common/base/status.h"

namespace canvass {

absl::Status Overloaded(const char* reason, std::string_view why, double retry_after_ms) {
  const std::string ms = absl::StrCat(static_cast<int>(std::clamp(retry_after_ms, 10.0, 10'000.0)));
  const absl::Status status =
      absl::ResourceExhaustedError(absl::StrCat("overloaded: ", why, "; try again in ", ms, " ms"));
  return WithDetail(WithDetail(status, kRetryAfterMs, ms), kRefusalReason, reason);
}

absl::StatusOr<AdmissionQueue::Ticket> AdmissionQueue::Admit(const std::string& model,
                                                             int64_t tokens, bool background,
                                                             const QueueLimits& limits,
                                                             double retry_after_ms) {
  const auto room = [background](int64_t limit) { return background ? (limit + 1) / 2 : limit; };

  const std::scoped_lock lock(mutex_);
  Line& line = lines_[model];
  line.most_tokens = (limits.max_tokens + 1) / 2;
  const Depth depth = line.Measure();
  if (depth.tokens + std::min(tokens, line.most_tokens) > room(limits.max_tokens)) {
    return Overloaded("tokens",
                      absl::StrCat(depth.tokens, " tokens are queued, and the limit is ",
                                   room(limits.max_tokens)),
                      retry_after_ms);
  }
  if (depth.requests >= room(limits.max_requests)) {
    return Overloaded("requests",
                      absl::StrCat(depth.requests, " requests are queued, which is the limit"),
                      retry_after_ms);
  }
  const auto place = line.tokens.insert(line.tokens.end(), tokens);
  return Ticket(&line, [this, place](Line* held) {
    const std::scoped_lock release(mutex_);
    held->tokens.erase(place);
  });
}

AdmissionQueue::Depth AdmissionQueue::Line::Measure() const {
  Depth depth{.requests = static_cast<int>(tokens.size())};
  for (const int64_t count : tokens) depth.tokens += std::min(count, most_tokens);
  return depth;
}

AdmissionQueue::Depth AdmissionQueue::depth(const std::string& model) const {
  const std::scoped_lock lock(mutex_);
  const auto found = lines_.find(model);
  return found == lines_.end() ? Depth() : found->second.Measure();
}

}  // namespace canvass
