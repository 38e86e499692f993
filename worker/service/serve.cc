#include "worker/service/serve.h"

#include <unistd.h>

#include <future>

#include "common/base/digest.h"
#include "common/base/gpus.h"
#include "common/base/periodic.h"
#include "common/base/program.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "common/net/access.h"
#include "common/net/tls.h"
#include "common/net/tracing.h"
#include "worker/checkpoint/adapter.h"
#include "worker/engine/strategies/strategies.h"
#include "worker/profile/store.h"
#include "worker/service/load.h"
#include "worker/service/service.h"

namespace canvass {
namespace {

// For the profile's key, since flags can give one checkpoint other strategies and costs.
std::string NameDiffusion(const Diffusion& diffusion) {
  if (!diffusion.denoises()) return "";
  return absl::StrCat(", ", Diffusion::kAttentionNames[static_cast<int>(diffusion.attention)],
                      " blocks of ", diffusion.block);
}

// A CPU keeps the defaults, since its profile at start-up has time for too few long contexts.
ChunkCosts GpuChunkCosts(const StrategyCost& cost) {
  const double token_ms = cost.ms[kPerStateToken];
  const double fixed_ms = cost.ms[kPerRequest] + cost.ms[kPerPass];
  return {static_cast<int>(std::clamp(token_ms / cost.ms[kPerPair], 2048.0, 65536.0)),
          1 + static_cast<int>(std::min(fixed_ms / token_ms, cost.pass_tokens / 4.0))};
}

// Ends the process if a pass hangs, so that its requests go elsewhere and it is restarted.
Periodic WatchForHangs(const EngineThread& thread, double limit_seconds) {
  // Ticks are counted, not time, since a machine that was asleep has not hung.
  constexpr double kTickSeconds = 0.1;
  return {FromSeconds(kTickSeconds),
          [&thread, limit_seconds, seen = int64_t{0}, ticks = 0]() mutable {
            const int64_t pass = thread.running_pass();
            ticks = pass != 0 && std::exchange(seen, pass) == pass ? ticks + 1 : 0;
            if (ticks * kTickSeconds <= limit_seconds) return;
            Log("error: a pass has run for over ", limit_seconds, " s (see --pass-timeout)");
            _exit(1);
          }};
}

}  // namespace

absl::Status ServeWorker(WorkerSettings settings) {
  if (settings.threads == 0) settings.threads = DefaultThreads(settings.tensor_parallel);
  CANVASS_ASSIGN_OR_RETURN(const int gpu, ChooseGpu(settings.device, settings.tensor_parallel));
  if (settings.cache_bytes <= 0) {
    settings.cache_bytes = gpu == kNoGpu ? DefaultCacheBytes(settings.tensor_parallel) : 0;
  }
  if (settings.pass_tokens == 0)
    settings.pass_tokens = gpu == kNoGpu ? kCpuPassTokens : kGpuPassTokens;
  const Tracing tracing("canvass-worker");
  ApiKeys keys;
  CANVASS_RETURN_IF_ERROR(PrepareAccess(settings.server, settings.server.address));
  WatchedFile keys_file = WatchKeys(settings.server, keys);
  CANVASS_RETURN_IF_ERROR(keys_file.Load());
  CANVASS_RETURN_IF_ERROR(ReadTlsFiles(settings.server.tls).status());  // Before a long download.

  wire::DescribeResponse description;
  CANVASS_ASSIGN_OR_RETURN(const std::string name, ModelFor(settings.model, settings.adapter));
  CANVASS_ASSIGN_OR_RETURN(const ModelSource source, ModelSource::Open(name));
  // First, since on a GPU the served model's cache takes what memory is left.
  CANVASS_ASSIGN_OR_RETURN(const auto draft,
                           Within("--draft-model", LoadDraftModel(settings, source.files())));
  std::vector<Token> end_tokens;
  CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded,
                           LoadServedModel(settings, source, description, end_tokens));
  Model& model = *loaded.model;
  const std::string& revision = description.model().id().revision();
  const Profile key{
      .model = source.name(),
      .revision = revision.substr(0, revision.find('+')),
      .dtype = loaded.dtype,
      .device = absl::StrCat(CpuName(), ": ", loaded.summary, ", passes of ", settings.pass_tokens,
                             NameDiffusion(loaded.model->limits().diffusion))};
  // On a thread that ends, so that its OpenMP threads do not stay to compete with the engine's.
  CANVASS_ASSIGN_OR_RETURN(const StoredProfile stored, std::async(std::launch::async, [&] {
                                                         return ObtainProfile(key, model, settings);
                                                       }).get());

  const Profile& profile = stored.profile;
  ProfileAudit audit(stored);

  Speculator speculator;
  if (draft.model != nullptr) speculator.draft_model.emplace(*draft.model);
  Vocabulary vocabulary(description.text_files().tokenizer_json(), model.limits().vocab_size,
                        std::move(end_tokens));
  Engine engine(model, settings.pass_tokens,
                gpu == kNoGpu ? ChunkCosts() : GpuChunkCosts(profile.strategies[0]));
  description.set_instance(RandomId());
  *description.mutable_profile() = ToMessage(profile);

  const std::string served = description.model().id().name();
  WorkerMetrics metrics(served, WorkerLabel(settings.server.address),
                        {.cache_bytes = model.limits().cache_bytes,
                         .ranks = settings.tensor_parallel,
                         .gpu_status = loaded.gpu_status});
  CallGate gate;
  EngineThread thread(engine, metrics);
  std::promise<absl::Status> warm;
  thread.Submit({.tree = {{{.tokens = {0}, .labels = {0}}}},
                 .strategy = profile.strategies[0].name,
                 .finish = [&](const absl::StatusOr<JobResult>& result) {
                   warm.set_value(result.status());
                 }});
  CANVASS_RETURN_IF_ERROR(warm.get_future().get());
  const double slowest_pass_seconds = profile.strategies[0].FullPassMs(engine.max_tokens()) / 1000;
  const Periodic watchdog =
      WatchForHangs(thread, settings.pass_timeout_seconds > 0 ? settings.pass_timeout_seconds
                                                              : 60 + 10 * slowest_pass_seconds);

  WorkerService service(std::move(description), vocabulary, speculator, thread, metrics, keys, gate,
                        audit);
  CANVASS_ASSIGN_OR_RETURN(const auto server,
                           RpcServer::Start(settings.server, "canvass.worker.v1.Worker",
                                            service.Methods(), kMaxWorkerMessageBytes));
  const auto readiness = [&] { return gate.Enter().status(); };
  const auto scrape = [&] {
    return metrics.Text() + ReloadMetrics({{"api_keys", keys_file.failed()}});
  };
  CANVASS_ASSIGN_OR_RETURN(const auto monitoring,
                           ServeMonitoring(settings.server, readiness, scrape));
  Log(served, ": ", loaded.summary, ", cache of ", loaded.model->limits().num_pages,
      " tokens, prompts up to ", engine.max_tokens());
  server->SetServing(true);
  while (!WaitForStop(std::chrono::milliseconds(250))) keys_file.Poll();
  server->SetServing(false);
  gate.Drain(FromSeconds(settings.server.drain_seconds));
  return absl::OkStatus();
}

}  // namespace canvass
