// The scheduler's metrics.
#pragma once

#include <string>

#include "canvass/v1/canvass.pb.h"
#include "common/net/monitoring.h"
#include "scheduler/dispatch/dispatcher.h"

namespace canvass {

// Thread-safe.
class SchedulerMetrics {
 public:
  SchedulerMetrics();

  void CountCall(const char* method, const absl::Status& status);
  void CountSpeculation(const Work& work, const v1::Speculation& counts);
  void CountAnswer(const Work& work, const Dispatcher::Outcome& outcome, double total_ms);
  void CountGeneration(const Work& work, const WorkerReply& reply, double total_ms);
  void CountRetry(const Work& work);

  // What has been counted, and the present state of the queues and workers. With `relay`, the ready
  // workers are asked for their own metrics too.
  std::string Text(const WorkerPool& pool, const Dispatcher& dispatcher, bool ready,
                   bool relay) const;

 private:
  MetricSet set_;
  Counters& calls_;
  Counters& refusals_;
  Counters& retries_;
  Counters& choices_;
  Counters& questions_;
  Counters& input_tokens_;
  Counters& cached_tokens_;
  Histograms& total_seconds_;
  Histograms& queue_seconds_;
  Histograms& compute_seconds_;
  Histograms& prediction_error_;
  Counters& generated_tokens_;
  Counters& evaluations_;
  Counters& proposed_drafts_;
  Counters& drafts_;
  Counters& forced_tokens_;
  Histograms& generation_seconds_;
};

}  // namespace canvass
