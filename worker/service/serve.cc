#include "worker/service/serve.h"

#include "canvass/worker/v1/worker.grpc.pb.h"
#include "common/digest.h"
#include "common/file.h"
#include "common/hub/model_files.h"
#include "common/program.h"
#include "common/resources.h"
#include "common/rpc.h"
#include "common/status.h"
#include "worker/models/load.h"
#include "worker/service/batcher.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

class WorkerService final : public wire::Worker::Service {
 public:
  WorkerService(wire::DescribeResponse description, Batcher& batcher)
      : full_(std::move(description)), batcher_(batcher) {
    Digest digest(Digest::Kind::kSha256);
    digest.Add(full_.SerializeAsString());
    full_.set_fingerprint(digest.Finish());
    brief_ = full_;
    brief_.clear_tokenizer_json();
    brief_.clear_chat_template();
  }

  grpc::Status Describe(grpc::ServerContext* /*context*/, const wire::DescribeRequest* request,
                        wire::DescribeResponse* response) override {
    *response = request->with_tokenizer() ? full_ : brief_;
    return grpc::Status::OK;
  }

  grpc::Status Run(grpc::ServerContext* context, const wire::RunRequest* request,
                   wire::RunResponse* response) override {
    if (request->fingerprint() != full_.fingerprint()) {
      return {grpc::StatusCode::UNAVAILABLE, "the worker now holds another model"};
    }
    Job job{.strategy = request->strategy(),
            .cancelled = [context] { return context->IsCancelled(); }};
    for (const wire::Node& node : request->nodes()) {
      job.tree.nodes.push_back({.parent = node.parent(),
                                .tokens = {node.tokens().begin(), node.tokens().end()},
                                .labels = {node.labels().begin(), node.labels().end()}});
    }
    const absl::StatusOr<JobResult> result = batcher_.Run(std::move(job));
    if (!result.ok()) return ToGrpc(result.status());
    response->mutable_logits()->Add(result->logits.begin(), result->logits.end());
    response->set_cached_tokens(result->cached_tokens);
    response->set_queue_ms(result->queue_ms);
    response->set_compute_ms(result->compute_ms);
    return grpc::Status::OK;
  }

 private:
  wire::DescribeResponse full_;
  wire::DescribeResponse brief_;
  Batcher& batcher_;
};

absl::Status AddTokenizer(const ModelFiles& files, wire::DescribeResponse& description) {
  CANVASS_ASSIGN_OR_RETURN(const std::string path, files.Path("tokenizer.json"));
  CANVASS_ASSIGN_OR_RETURN(*description.mutable_tokenizer_json(), ReadFile(path));
  CANVASS_ASSIGN_OR_RETURN(*description.mutable_chat_template(), files.ChatTemplate());
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeWorker(const WorkerSettings& settings, const ServerSettings& server_settings) {
  CANVASS_ASSIGN_OR_RETURN(const ModelFiles files,
                           ModelFiles::Open(settings.model, HubOptions::FromEnvironment()));
  CANVASS_ASSIGN_OR_RETURN(const std::string config_path, files.Path("config.json"));
  wire::DescribeResponse description;
  const auto weight_paths = [&]() -> absl::StatusOr<std::vector<std::string>> {
    CANVASS_RETURN_IF_ERROR(AddTokenizer(files, description));  // The small files come first.
    return files.WeightPaths();
  };
  const KernelOptions kernels{
      .device = settings.device,
      .dtype = settings.dtype,
      .plain = settings.plain_kernels,
      .threads = settings.threads > 0 ? settings.threads : DefaultThreads(1)};
  const int64_t cache_bytes =
      settings.cache_bytes > 0 ? settings.cache_bytes : DefaultCacheBytes(1);
  CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded,
                           LoadModel(config_path, weight_paths, kernels, cache_bytes));

  Engine engine(*loaded.model, settings.pass_tokens);
  description.set_name(files.name());
  description.set_model_type(loaded.model_type);
  description.set_dtype(loaded.dtype);
  description.set_max_tokens(engine.max_tokens());
  for (const Planner& planner : Planners()) description.add_strategies(planner.name);

  Batcher batcher(engine);
  const TokenTree trial{.nodes = {{.tokens = {0}, .labels = {0}}}};
  CANVASS_RETURN_IF_ERROR(
      batcher.Run({.tree = trial, .strategy = description.strategies(0)}).status());

  WorkerService service(std::move(description), batcher);
  CANVASS_ASSIGN_OR_RETURN(RpcServer server, RpcServer::Start(server_settings, service,
                                                              wire::Worker::service_full_name(),
                                                              kMaxWorkerMessageBytes));
  Log(files.name(), ": ", loaded.summary, ", cache of ", loaded.model->limits().num_pages,
      " tokens, prompts up to ", engine.max_tokens());
  server.SetServing(true);
  WaitForStop();
  return absl::OkStatus();
}

}  // namespace canvass
