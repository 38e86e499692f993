#include "common/net/monitoring.h"

#include <prometheus/text_serializer.h>

#include <map>

#include "absl/strings/str_split.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "common/base/thread_pool.h"

namespace canvass {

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

std::string ReloadMetrics(const std::map<std::string, bool>& files) {
  MetricSet now;
  Gauges& failed = now.Gauge("file_reload_failed", "Whether a watched file is at fault now.");
  for (const auto& [kind, at_fault] : files) failed.Add({{"file", kind}}).Set(at_fault ? 1 : 0);
  return now.Text();
}

HttpRoute MetricsRoute(std::function<std::string()> metrics) {
  return {"GET", "/metrics",
          [thread = std::make_shared<ThreadPool>(1),
           metrics = std::move(metrics)](const std::shared_ptr<HttpCall>& call) {
            thread->Post([call, metrics] {
              call->Reply(
                  {.body = metrics(), .content_type = "text/plain; version=0.0.4; charset=utf-8"});
            });
          }};
}

std::vector<HttpRoute> ProbeRoutes(std::function<absl::Status()> readiness) {
  const HttpResponse fine{.body = "ok\n", .content_type = "text/plain"};
  return {{"GET", "/healthz", [fine](const std::shared_ptr<HttpCall>& call) { call->Reply(fine); }},
          {"GET", "/readyz",
           [fine, readiness = std::move(readiness)](const std::shared_ptr<HttpCall>& call) {
             const absl::Status status = readiness();
             call->Reply(status.ok() ? fine : HttpError(503, status.message()));
           }}};
}

absl::StatusOr<std::unique_ptr<HttpServer>> ServeMonitoring(const ServerSettings& settings,
                                                            std::function<absl::Status()> readiness,
                                                            std::function<std::string()> metrics) {
  const std::string& address = settings.metrics_address;
  if (address.empty()) return nullptr;
  std::vector<HttpRoute> routes = ProbeRoutes(std::move(readiness));
  routes.push_back(MetricsRoute(std::move(metrics)));
  CANVASS_ASSIGN_OR_RETURN(
      std::unique_ptr<HttpServer> server,
      HttpServer::Start(address,
                        {.no_auth = settings.no_auth, .allowed_origins = settings.allowed_origins},
                        std::move(routes)));
  Log("serving metrics on ", server->url());
  return server;
}

}  // namespace canvass
