#include "common/net/monitoring.h"

#include <prometheus/text_serializer.h>

#include <map>

#include "absl/strings/str_split.h"
#include "common/log.h"
#include "common/status.h"

namespace canvass {

Counters& MetricSet::Counter(const std::string& name, const std::string& help) {
  return prometheus::BuildCounter()
      .Name("canvass_" + name)
      .Help(help)
      .Labels(labels_)
      .Register(registry_);
}

Gauges& MetricSet::Gauge(const std::string& name, const std::string& help) {
  return prometheus::BuildGauge()
      .Name("canvass_" + name)
      .Help(help)
      .Labels(labels_)
      .Register(registry_);
}

Histograms& MetricSet::Histogram(const std::string& name, const std::string& help) {
  return prometheus::BuildHistogram()
      .Name("canvass_" + name)
      .Help(help)
      .Labels(labels_)
      .Register(registry_);
}

std::string MetricSet::Text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

std::string WorkerLabel(const std::string& address) {
  return address.starts_with("unix:") ? address.substr(address.find_last_of(":/") + 1) : address;
}

const std::vector<double>& LatencyBuckets() {
  static const std::vector<double> kBuckets = {0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                               0.025,   0.05,   0.1,   0.25,   0.5,   1,
                                               2.5,     5,      10,    25,     50,    150};
  return kBuckets;
}

std::string MergeMetrics(const std::vector<std::string>& texts) {
  std::map<std::string_view, std::string> families;  // By their HELP line.
  for (const std::string& text : texts) {
    std::string* family = nullptr;
    bool first = false;
    for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      if (line.starts_with("# HELP ")) {
        family = &families[line];
        first = family->empty();
      }
      if (family != nullptr && (first || !line.starts_with('#')))
        absl::StrAppend(family, line, "\n");
    }
  }
  std::string merged;
  for (const auto& [help, lines] : families) merged += lines;
  return merged;
}

HttpResponse MetricsReply(std::string text) {
  return {.body = std::move(text), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

std::vector<HttpRoute> ProbeRoutes(std::function<absl::Status()> readiness) {
  const auto fine = [](const HttpRequest& /*request*/) {
    return HttpResponse{.body = "ok\n", .content_type = "text/plain"};
  };
  return {{"GET", "/healthz", fine},
          {"GET", "/readyz", [fine, readiness = std::move(readiness)](const HttpRequest& request) {
             const absl::Status status = readiness();
             return status.ok() ? fine(request) : HttpError(503, status.message());
           }}};
}

absl::StatusOr<std::unique_ptr<HttpServer>> ServeMonitoring(const std::string& address,
                                                            std::function<absl::Status()> readiness,
                                                            std::function<std::string()> metrics) {
  if (address.empty()) return nullptr;
  std::vector<HttpRoute> routes = ProbeRoutes(std::move(readiness));
  routes.push_back(
      {"GET", "/metrics", [metrics = std::move(metrics)](const HttpRequest& /*request*/) {
         return MetricsReply(metrics());
       }});
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<HttpServer> server,
                           HttpServer::Start(address, {}, std::move(routes)));
  Log("serving metrics on ", server->url());
  return server;
}

}  // namespace canvass
