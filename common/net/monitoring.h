// What both servers export for Prometheus and for probes.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/net/http_server.h"

namespace canvass {

using Counters = prometheus::Family<prometheus::Counter>;
using Gauges = prometheus::Family<prometheus::Gauge>;
using Histograms = prometheus::Family<prometheus::Histogram>;

// Makes metric families, with "canvass_" before their names.
class MetricSet {
 public:
  // Every series gets `labels`.
  explicit MetricSet(prometheus::Labels labels = {}) : labels_(std::move(labels)) {}

  Counters& Counter(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildCounter(), name, help);
  }
  Gauges& Gauge(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildGauge(), name, help);
  }
  Histograms& Histogram(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildHistogram(), name, help);
  }

  // In the Prometheus text format.
  std::string Text() const;

 private:
  template <typename Kind>
  prometheus::Family<Kind>& Add(prometheus::detail::Builder<Kind> builder, const std::string& name,
                                const std::string& help) {
    return builder.Name("canvass_" + name).Help(help).Labels(labels_).Register(registry_);
  }

  prometheus::Labels labels_;
  prometheus::Registry registry_;
};

// A worker's address as a label. The folder of a socket is left out, since it differs in each run.
std::string WorkerLabel(const std::string& address);

// From a quarter of a millisecond to over two minutes.
const std::vector<double>& LatencyBuckets();

// Joins texts of that format, so that each family stands once with all its series.
std::string MergeMetrics(const std::vector<std::string>& texts);

// Whether each kind of file has failed to reload, in that format.
std::string ReloadMetrics(const std::map<std::string, bool>& files);

// /metrics. It has a thread of its own, since `metrics` may block.
HttpRoute MetricsRoute(std::function<std::string()> metrics);

// /healthz, which always succeeds, and /readyz, which gives `readiness`.
std::vector<HttpRoute> ProbeRoutes(std::function<absl::Status()> readiness);

// Serves those and /metrics in plain HTTP with no key. Null if there is no metrics address.
absl::StatusOr<std::unique_ptr<HttpServer>> ServeMonitoring(const ServerSettings& settings,
                                                            std::function<absl::Status()> readiness,
                                                            std::function<std::string()> metrics);

}  // namespace canvass
