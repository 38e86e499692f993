// Between the link's messages and the engine's own types.
#pragma once

#include "common/net/wire.h"
#include "worker/engine/job.h"

namespace canvass {

// Leaves the callbacks unset, and of a generation whatever needs the vocabulary.
Job ReadJob(const wire::RunRequest& request);

// Writes an output that grows as a series of messages, each with what is new.
class OutputWriter {
 public:
  explicit OutputWriter(bool generation) : generation_(generation) {}

  // Nothing if there is no news.
  std::optional<wire::RunResponse> Next(const JobOutput& output);
  wire::RunResponse Last(const JobResult& result);

 private:
  bool generation_;
  // How much of each has been written.
  ptrdiff_t logits_ = 0, extras_ = 0, tokens_ = 0, bytes_ = 0;
};

}  // namespace canvass
