// The worker's metrics.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/net/monitoring.h"
#include "worker/engine.h"
#include "worker/kernels/status.h"

namespace canvass {

// Thread-safe.
class WorkerMetrics {
 public:
  // The functions are called for each Text(), from its thread.
  struct ModelFacts {
    int64_t cache_bytes;
    int ranks;
    std::function<int64_t()> splits;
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
  const prometheus::Labels labels_;
  const ModelFacts facts_;
  MetricSet set_;
  const double capacity_bytes_;
  Counters& requests_;
  Histograms& queue_seconds_;
  Histograms& compute_seconds_;
  prometheus::Histogram& batch_tokens_;
  prometheus::Histogram& batch_requests_;
  prometheus::Histogram& pass_seconds_;
  prometheus::Counter& cache_queries_;
  prometheus::Counter& cache_hits_;
  prometheus::Gauge& cache_bytes_;
  prometheus::Gauge& cache_pinned_;
  prometheus::Gauge& queue_requests_;
  prometheus::Gauge& queue_tokens_;
};

}  // namespace canvass
