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

  void CountCall(const char* method, const Caller& caller, const absl::Status& status);
  void CountAnswer(const Work& work, const Dispatcher::Outcome& outcome,
                   const v1::AnswerResponse& response, double total_ms);
  void CountGeneration(const Work& work, const v1::GenerateResponse& reply, double total_ms);
  void CountDecision(const v1::AnswerResponse& reply, const v1::AnswerCalibration& said);
  void CountRetry(const Work& work);

  // What has been counted, and the present state of the queues and workers. With `relay`, the ready
  // workers are asked for their own metrics too.
  std::string Text(const WorkerPool& pool, const Dispatcher& dispatcher, const MemoryBudget& budget,
                   bool ready, bool relay) const;

 private:
  void CountTokens(const Caller& caller, int tokens, int cached_tokens);

  MetricSet set_;
  Counters& caller_calls_ =
      set_.Counter("caller_requests_total", "Calls finished, by caller and status code.");
  Counters& caller_refusals_ =
      set_.Counter("caller_refusals_total", "Calls refused for overload, by caller and bound.");
  Counters& caller_tokens_ =
      set_.Counter("caller_tokens_total", "Tokens read and generated, by caller.");
  Counters& caller_cached_tokens_ =
      set_.Counter("caller_cached_tokens_total", "Those that came from a prefix cache.");
  Counters& calls_ = set_.Counter("requests_total", "Calls finished, by method and status code.");
  Counters& refusals_ =
      set_.Counter("refusals_total", "Calls refused for overload, by the bound that was met.");
  Counters& retries_ =
      set_.Counter("retries_total", "Requests sent again because a worker died or stalled.");
  Counters& choices_ =
      set_.Counter("strategy_choices_total", "States answered, by strategy and the reason for it.");
  Counters& decisions_ =
      set_.Counter("decisions_total", "Answers under a question set, by what it made of them.");
  prometheus::Counter& near_misses_ =
      set_.Counter("near_misses_total", "Answers to questions that nearly match a calibrated one.")
          .Add({});
  Counters& probe_questions_ =
      set_.Counter("probe_questions_total", "Questions of probed states, as probed or escalated.");
  Counters& probe_tokens_ = set_.Counter(
      "probe_tokens_total", "Tokens of probed states: of the full reading, and spent instead.");
  Counters& questions_ = set_.Counter("questions_total", "Questions answered.");
  Counters& input_tokens_ = set_.Counter("input_tokens_total", "Input tokens of answered states.");
  Counters& cached_tokens_ =
      set_.Counter("cached_tokens_total", "Those that came from a prefix cache.");
  Histograms& total_seconds_ =
      set_.Histogram("request_duration_seconds", "Time to answer one state.");
  Histograms& queue_seconds_ = set_.Histogram("request_queue_seconds", "Time in a worker's queue.");
  Histograms& compute_seconds_ =
      set_.Histogram("request_compute_seconds", "Time from the first pass to the end of the last.");
  Histograms& prediction_error_ =
      set_.Histogram("prediction_error_ratio",
                     "Relative error of the predicted time, for requests that ran alone.");
  Counters& generated_tokens_ =
      set_.Counter("generated_tokens_total", "Tokens of finished generations.");
  Counters& evaluations_ =
      set_.Counter("generation_evaluations_total", "Their forward evaluations.");
  Counters& proposed_drafts_ =
      set_.Counter("draft_proposed_tokens_total", "Tokens drafted, by drafter.");
  Counters& drafts_ = set_.Counter("draft_tokens_total", "Those tokens, by what became of them.");
  Counters& forced_tokens_ =
      set_.Counter("forced_tokens_total", "Tokens that a schema forced, and that took no pass.");
  Histograms& generation_seconds_ =
      set_.Histogram("generation_duration_seconds", "Time of one generation.");
};

}  // namespace canvass
