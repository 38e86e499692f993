// The worker's metrics.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/net/monitoring.h"
#include "worker/engine/engine.h"
#include "worker/kernels/status.h"

namespace canvass {

// Thread-safe.
class WorkerMetrics {
 public:
  // The function is called for each Text(), from its thread.
  struct ModelFacts {
    int64_t cache_bytes;
    int ranks;
    std::function<std::optional<GpuStatus>()> gpu_status;
  };

  WorkerMetrics(const std::string& model, const std::string& worker, ModelFacts facts);

  void CountPass(const PassReport& pass);
  void CountRequest(const std::string& strategy, int tokens,
                    const absl::StatusOr<JobResult>& result);
  // Call from the engine's thread.
  void ReadCache(const Engine& engine);
  void ChangeQueue(int requests, int tokens);

  std::string Text() const;

 private:
  static std::vector<double> PowersOfTwo(int most);

  const prometheus::Labels labels_;
  const ModelFacts facts_;
  MetricSet set_;
  const double capacity_bytes_;
  Counters& requests_ =
      set_.Counter("worker_requests_total", "Token trees finished, by status code.");
  Histograms& queue_seconds_ =
      set_.Histogram("worker_queue_seconds", "Time before a tree's first pass.");
  Histograms& compute_seconds_ = set_.Histogram(
      "worker_compute_seconds", "Time from a tree's first pass to the end of its last.");
  prometheus::Histogram& batch_tokens_ =
      set_.Histogram("worker_batch_tokens", "Tokens in a pass.").Add({}, PowersOfTwo(16384));
  prometheus::Histogram& batch_requests_ =
      set_.Histogram("worker_batch_requests", "Requests in a pass.").Add({}, PowersOfTwo(256));
  prometheus::Histogram& pass_seconds_ =
      set_.Histogram("worker_pass_seconds", "Time of a pass.").Add({}, LatencyBuckets());
  prometheus::Counter& splits_ =
      set_.Counter("worker_pass_splits_total", "Passes halved for lack of memory.").Add({});
  prometheus::Counter& cache_queries_ =
      set_.Counter("worker_cache_query_tokens_total", "Input tokens of answered trees.").Add({});
  prometheus::Counter& cache_hits_ =
      set_.Counter("worker_cache_hit_tokens_total", "Input tokens that came from the cache.")
          .Add({});
  prometheus::Gauge& cache_bytes_ =
      set_.Gauge("worker_cache_bytes", "Cache that holds prefixes.").Add({});
  prometheus::Gauge& cache_pinned_ =
      set_.Gauge("worker_cache_pinned_ratio", "Share of the cache that running requests pin.")
          .Add({});
  prometheus::Gauge& queue_requests_ =
      set_.Gauge("worker_queue_requests", "Requests waiting or running.").Add({});
  prometheus::Gauge& queue_tokens_ =
      set_.Gauge("worker_queue_tokens", "Their input tokens.").Add({});
};

}  // namespace canvass
