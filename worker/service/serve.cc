#include "worker/service/serve.h"

#include <unistd.h>

#include <future>

#include "common/digest.h"
#include "common/file.h"
#include "common/gpus.h"
#include "common/hub/model_files.h"
#include "common/net/rpc.h"
#include "common/net/tls.h"
#include "common/periodic.h"
#include "common/program.h"
#include "common/resources.h"
#include "common/status.h"
#include "common/watched_file.h"
#include "worker/checkpoint/adapter.h"
#include "worker/models/splitting.h"
#include "worker/profile/store.h"
#include "worker/service/direct_server.h"
#include "worker/service/load.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

// For the profile's key, since flags can give one checkpoint other strategies and costs.
std::string NameDiffusion(const Diffusion& diffusion) {
  if (!diffusion.denoises()) return "";
  return absl::StrCat(", ", Diffusion::kAttentionNames[static_cast<int>(diffusion.attention)],
                      " blocks of ", diffusion.block);
}

// Ends the process if a pass hangs, so that its requests go elsewhere and it is restarted.
Periodic WatchForHangs(const Batcher& batcher, double limit_seconds) {
  // Ticks are counted, not time, since a machine that was asleep has not hung.
  constexpr double kTickSeconds = 0.1;
  return {FromSeconds(kTickSeconds),
          [&batcher, limit_seconds, seen = int64_t{0}, ticks = 0]() mutable {
            const int64_t pass = batcher.running_pass();
            ticks = pass != 0 && std::exchange(seen, pass) == pass ? ticks + 1 : 0;
            if (ticks * kTickSeconds <= limit_seconds) return;
            Log("error: a pass has run for over ", limit_seconds, " s (see --pass-timeout)");
            _exit(1);
          }};
}

}  // namespace

absl::Status ServeWorker(WorkerSettings settings, const ServerSettings& server_settings) {
  if (settings.threads == 0) settings.threads = DefaultThreads(settings.tensor_parallel);
  CANVASS_ASSIGN_OR_RETURN(const int gpu, ChooseGpu(settings.device, settings.tensor_parallel));
  if (settings.cache_bytes <= 0) {
    settings.cache_bytes = gpu == kNoGpu ? DefaultCacheBytes(settings.tensor_parallel) : 0;
  }
  ApiKeys keys;
  WatchedFile keys_file(server_settings.api_keys_file,
                        [&](const std::string& text) { return keys.Replace(text); });
  CANVASS_RETURN_IF_ERROR(keys_file.Load());
  CANVASS_RETURN_IF_ERROR(ReadTlsFiles(server_settings.tls).status());  // Before a long download.

  wire::DescribeResponse description;
  CANVASS_ASSIGN_OR_RETURN(const std::string name, ModelFor(settings.model, settings.adapter));
  CANVASS_ASSIGN_OR_RETURN(const ModelFiles files,
                           ModelFiles::Open(name, HubOptions::FromEnvironment()));
  // First, since on a GPU the served model's cache takes what memory is left.
  const absl::StatusOr<LoadedModel> draft = LoadDraftModel(settings, files);
  CANVASS_RETURN_IF_ERROR(Within("--draft-model", draft.status()));
  std::vector<Token> end_tokens;
  CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded,
                           LoadServedModel(settings, files, description, end_tokens));
  SplittingModel model(*loaded.model);
  const Profile key{
      .model = description.name(),
      .revision = description.revision().substr(0, description.revision().find('+')),
      .dtype = loaded.dtype,
      .device = absl::StrCat(CpuName(), ": ", loaded.summary, ", passes of ", settings.pass_tokens,
                             NameDiffusion(loaded.model->limits().diffusion))};
  // On a thread that ends, so that its OpenMP threads do not stay to compete with the batcher's.
  CANVASS_ASSIGN_OR_RETURN(const Profile profile, std::async(std::launch::async, [&] {
                                                    return ObtainProfile(key, model, settings);
                                                  }).get());

  Speculator speculator;
  if (draft->model != nullptr) speculator.draft_model.emplace(*draft->model);
  Vocabulary vocabulary(description.tokenizer_json(), model.limits().vocab_size,
                        std::move(end_tokens));
  Engine engine(model, settings.pass_tokens);
  description.set_fingerprint(Sha256(description.SerializeAsString()));
  description.set_max_tokens(engine.max_tokens());
  description.set_instance(RandomId());
  description.set_cache_tokens(loaded.model->limits().num_pages);
  description.set_profile_json(FormatProfile(profile));

  WorkerMetrics metrics(profile.model, WorkerLabel(server_settings.address),
                        {.cache_bytes = model.limits().cache_bytes,
                         .ranks = settings.tensor_parallel,
                         .splits = [&] { return model.splits(); },
                         .gpu_status = loaded.gpu_status});
  Batcher batcher(engine, metrics);
  const TokenTree warm_up{.nodes = {{.tokens = {0}, .labels = {0}}}};
  CANVASS_RETURN_IF_ERROR(
      batcher.Run({.tree = warm_up, .strategy = description.strategies(0)}).status());
  const double slowest_pass_seconds = profile.strategies[0].FullPassMs(engine.max_tokens()) / 1000;
  const Periodic watchdog =
      WatchForHangs(batcher, settings.pass_timeout_seconds > 0 ? settings.pass_timeout_seconds
                                                               : 60 + 10 * slowest_pass_seconds);

  CallGate gate;
  WorkerService service(std::move(description), vocabulary, speculator, batcher, metrics, keys,
                        gate);
  CANVASS_ASSIGN_OR_RETURN(RpcServer server, RpcServer::Start(server_settings, service,
                                                              wire::Worker::service_full_name(),
                                                              kMaxWorkerMessageBytes));
  std::optional<DirectServer> direct;
  if (const std::string path = DirectSocketPath(server_settings.address);
      !path.empty() && server_settings.api_keys_file.empty() && server_settings.tls.cert.empty())
    direct.emplace(path, service);
  const auto readiness = [&] { return gate.Pass(absl::OkStatus); };
  CANVASS_ASSIGN_OR_RETURN(
      const auto monitoring,
      ServeMonitoring(server_settings.metrics_address, readiness, [&] { return metrics.Text(); }));
  Log(profile.model, ": ", loaded.summary, ", cache of ", loaded.model->limits().num_pages,
      " tokens, prompts up to ", engine.max_tokens());
  server.SetServing(true);
  while (!WaitForStop(std::chrono::milliseconds(500))) keys_file.Poll();
  server.SetServing(false);
  gate.Drain(FromSeconds(server_settings.drain_seconds));
  return absl::OkStatus();
}

}  // namespace canvass
