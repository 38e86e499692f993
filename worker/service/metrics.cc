#include "worker/service/metrics.h"

#include <cmath>

#include "common/base/resources.h"

namespace canvass {
namespace {

void AddGpuMetrics(const GpuStatus& status, MetricSet& set) {
  const GpuMemory& memory = status.memory;
  Gauges& bytes = set.Gauge("worker_gpu_memory_bytes", "The GPU's memory, on rank 0.");
  for (const auto& [kind, value] : {std::pair{"total", memory.total},
                                    {"free", memory.free},
                                    {"allocated", memory.allocated},
                                    {"reserved", memory.reserved}}) {
    bytes.Add({{"kind", kind}}).Set(static_cast<double>(value));
  }
  Gauges& enabled = set.Gauge("worker_kernel_enabled", "0 if a fast path of the GPU is off.");
  for (const auto& [name, on] : status.enabled) enabled.Add({{"kernel", name}}).Set(on ? 1 : 0);
  Counters& passes = set.Counter("worker_passes_total", "Passes, by how they were launched.");
  passes.Add({{"path", "eager"}}).Increment(static_cast<double>(status.eager_passes));
  passes.Add({{"path", "graph"}}).Increment(static_cast<double>(status.graph_passes));
}

}  // namespace

std::vector<double> WorkerMetrics::PowersOfTwo(int most) {
  std::vector<double> bounds;
  for (int bound = 1; bound <= most; bound *= 2) bounds.push_back(bound);
  return bounds;
}

WorkerMetrics::WorkerMetrics(const std::string& model, const std::string& worker, ModelFacts facts)
    : labels_{{"model", model}, {"worker", worker}},
      facts_(std::move(facts)),
      set_(labels_),
      capacity_bytes_(static_cast<double>(facts_.cache_bytes)) {
  set_.Gauge("worker_cache_capacity_bytes", "The cache's budget.").Add({}).Set(capacity_bytes_);
  set_.Gauge("worker_ranks", "Processes that hold the model between them.")
      .Add({})
      .Set(facts_.ranks);
}

std::string WorkerMetrics::Text() const {
  MetricSet now(labels_);
  now.Gauge("worker_resident_memory_bytes", "Host memory in use, on rank 0.")
      .Add({})
      .Set(static_cast<double>(ResidentBytes()));
  if (const std::optional<GpuStatus> status = facts_.gpu_status()) AddGpuMetrics(*status, now);
  return set_.Text() + now.Text();
}

void WorkerMetrics::CountPass(const PassReport& pass) {
  if (pass.tokens == 0) return;
  if (pass.out_of_memory) splits_.Increment();
  batch_tokens_.Observe(pass.tokens);
  batch_requests_.Observe(pass.jobs);
  pass_seconds_.Observe(pass.ms / 1000);
}

void WorkerMetrics::CountRequest(const std::string& strategy, int tokens,
                                 const absl::StatusOr<JobResult>& result) {
  requests_.Add({{"code", absl::StatusCodeToString(result.status().code())}}).Increment();
  if (!result.ok()) return;
  queue_seconds_.Add({{"strategy", strategy}}, LatencyBuckets()).Observe(result->queue_ms / 1000);
  compute_seconds_.Add({{"strategy", strategy}}, LatencyBuckets())
      .Observe(result->compute_ms / 1000);
  cache_queries_.Increment(tokens);
  cache_hits_.Increment(result->cached_tokens);
}

void WorkerMetrics::ReadCache(const Engine& engine) {
  cache_bytes_.Set(std::round(engine.cache_used() * capacity_bytes_));
  cache_pinned_.Set(engine.cache_pinned());
}

void WorkerMetrics::ChangeQueue(int requests, int tokens) {
  queue_requests_.Increment(requests);
  queue_tokens_.Increment(tokens);
}

}  // namespace canvass
