#include "scheduler/service/serve.h"

#include <malloc.h>

#include "common/base/periodic.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/net/access.h"
#include "common/net/address.h"
#include "scheduler/dispatch/discovery.h"
#include "scheduler/dispatch/remote_link.h"
#include "scheduler/playground/playground.h"
#include "scheduler/prompt/prompters.h"
#include "scheduler/service/grpc_service.h"
#include "scheduler/service/http_routes.h"

namespace canvass {
namespace {

using namespace std::chrono_literals;

absl::StatusOr<WorkerPool::Options> PoolOptions(const SchedulerSettings& settings) {
  for (const std::string& name : settings.worker_dns)
    CANVASS_RETURN_IF_ERROR(Within("--worker-dns " + name, ParseEndpoint(name).status()));
  CANVASS_ASSIGN_OR_RETURN(const Dialer dialer, Dialer::Create(settings.worker_link));
  CANVASS_ASSIGN_OR_RETURN(const PromptFormats formats,
                           PromptFormats::Load(settings.prompt_format));
  return WorkerPool::Options{
      .connect =
          [dialer](const WorkerAddress& worker) {
            return DialWorker(dialer, worker.address, worker.host);
          },
      .make_prompters = [formats](const wire::DescribeResponse& worker)
          -> absl::StatusOr<std::shared_ptr<const Prompters>> {
        const wire::TextFiles& files = worker.text_files();
        CANVASS_ASSIGN_OR_RETURN(
            Prompters prompters,
            Prompters::Create(files.tokenizer_json(),
                              {files.chat_template(), files.template_variables()},
                              worker.model().model_type(), formats, files.decision_format()));
        CANVASS_RETURN_IF_ERROR(Within(
            "its adapter", prompters.Find(worker.model().tuned_with().prompt_version()).status()));
        return std::make_shared<const Prompters>(std::move(prompters));
      },
      .timeout = FromSeconds(settings.worker_timeout_seconds)};
}

// Keeps the health status true until a stop signal.
absl::Status ReportHealth(const WorkerPool& pool, const QuestionSetFiles& sets, RpcServer& server) {
  bool started = false;
  bool serving = false;
  while (!WaitForStop(20ms)) {
    absl::Status readiness = pool.Readiness();
    if (!started && absl::IsInvalidArgument(readiness)) return readiness;
    if (std::exchange(serving, readiness.ok()) == readiness.ok()) continue;
    if (!started) CANVASS_RETURN_IF_ERROR(Within("--calibration", sets.CheckFits()));
    server.SetServing(serving);
    started = true;
    if (!serving) Log("not serving: ", readiness.message());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeScheduler(const SchedulerSettings& settings) {
  // Left to itself, glibc raises this after one large request, and each thread then keeps the
  // memory.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_MXFAST,
          0);  // Small free blocks that are not merged keep a thread's heap from shrinking.
  CANVASS_RETURN_IF_ERROR(PrepareAccess(settings.server, settings.server.address));
  if (!settings.http_address.empty())
    CANVASS_RETURN_IF_ERROR(PrepareAccess(settings.server, settings.http_address));
  const Tracing tracing("canvass-scheduler");
  ApiKeys keys;
  Aliases aliases;
  CANVASS_ASSIGN_OR_RETURN(WorkerPool::Options pool_options, PoolOptions(settings));
  WorkerPool pool(std::move(pool_options));
  QuestionSetFiles sets(settings.calibration_paths, pool, settings.require_calibration);
  WatchedFile keys_file = WatchKeys(settings.server, keys);
  WatchedFile aliases_file(settings.aliases_file,
                           [&](const std::string& text) { return aliases.Replace(text); });
  CANVASS_RETURN_IF_ERROR(keys_file.Load());
  CANVASS_RETURN_IF_ERROR(aliases_file.Load());
  CANVASS_RETURN_IF_ERROR(sets.Load());

  SchedulerMetrics metrics;
  MemoryBudget budget(settings.request_memory_bytes);
  Dispatcher dispatcher(pool, {.queue = settings.queue,
                               .on_retry = [&](const Work& work) { metrics.CountRetry(work); }});
  Answerer answerer(pool, dispatcher, aliases, sets, metrics, settings.limits);
  CallGate gate;
  FrontDoor door(gate, keys, budget, metrics, settings);

  const auto readiness = [&] {
    return WaitForStop(0ms) ? absl::UnavailableError("the server is stopping") : pool.Readiness();
  };
  const auto scrape = [&] {
    return metrics.Text(pool, dispatcher, budget, readiness().ok(), settings.relay_worker_metrics) +
           ReloadMetrics({{"api_keys", keys_file.failed()},
                          {"aliases", aliases_file.failed()},
                          {"calibration", sets.failed()}});
  };
  CANVASS_ASSIGN_OR_RETURN(const auto server,
                           RpcServer::Start(settings.server, "canvass.v1.Canvass",
                                            PublicMethods(door, answerer), kMaxRequestBytes));
  CANVASS_ASSIGN_OR_RETURN(const auto monitoring,
                           ServeMonitoring(settings.server, readiness, scrape));
  std::unique_ptr<HttpServer> http;
  if (!settings.http_address.empty()) {
    std::vector<HttpRoute> routes = PublicRoutes(door, answerer, scrape);
    for (HttpRoute& route : ProbeRoutes(readiness)) routes.push_back(std::move(route));
    for (HttpRoute& route : PlaygroundRoutes(door, answerer)) routes.push_back(std::move(route));
    CANVASS_ASSIGN_OR_RETURN(
        http, HttpServer::Start(settings.http_address, settings.server, std::move(routes)));
    Log("listening for HTTP on ", http->url());
  }

  Discovery discovery(settings.workers, settings.worker_dns, Resolve);
  const Periodic looking(1s, [&] { pool.SetAddresses(discovery.Look()); });
  const Periodic reloading(250ms, [&] {
    keys_file.Poll();
    aliases_file.Poll();
    sets.Poll();
  });
  // glibc gives back only the top of a heap unless it is asked.
  const Periodic trimming(2s, [] { malloc_trim(0); });
  CANVASS_RETURN_IF_ERROR(ReportHealth(pool, sets, *server));

  // Load balancers go on sending for a while after they are told not to.
  server->SetServing(false);
  std::this_thread::sleep_for(FromSeconds(settings.drain_delay_seconds));
  if (const int left = gate.Drain(FromSeconds(settings.server.drain_seconds)); left > 0) {
    Log("cancelling ", left, " calls that outlasted --drain-timeout");
  }
  // Callers come straight back after an answer. Now they get UNAVAILABLE, which they retry
  // elsewhere; while gRPC shuts down they would get CANCELLED.
  if (!settings.server.address.starts_with("unix:")) std::this_thread::sleep_for(200ms);
  return absl::OkStatus();
}

}  // namespace canvass
