#include "scheduler/serve.h"

#include "canvass/v1/canvass.grpc.pb.h"
#include "common/program.h"
#include "common/rpc.h"
#include "common/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/choice.h"
#include "scheduler/dispatch/worker_pool.h"

namespace canvass {
namespace {

class CanvassService final : public v1::Canvass::Service {
 public:
  CanvassService(WorkerPool& pool, const RequestLimits& limits) : pool_(pool), limits_(limits) {}

  grpc::Status Answer(grpc::ServerContext* context, const v1::AnswerRequest* request,
                      v1::AnswerResponse* response) override {
    return ToGrpc(AnswerAll(*context, *request, *response));
  }

  grpc::Status ListModels(grpc::ServerContext* /*context*/,
                          const v1::ListModelsRequest* /*request*/,
                          v1::ListModelsResponse* response) override {
    for (const auto& served : pool_.Models()) {
      v1::Model& model = *response->add_models();
      model.set_name(served->name);
      model.set_model_type(served->model_type);
      model.set_dtype(served->dtype);
      model.set_max_tokens(served->max_tokens);
      for (const std::string& name : served->strategies) {
        if (const auto strategy = StrategyNamed(name)) model.add_strategies(*strategy);
      }
    }
    return grpc::Status::OK;
  }

 private:
  absl::Status AnswerAll(const grpc::ServerContext& context, const v1::AnswerRequest& request,
                         v1::AnswerResponse& response) {
    CANVASS_ASSIGN_OR_RETURN(const Questionnaire asked, ReadRequest(request, limits_.max_options));
    CANVASS_ASSIGN_OR_RETURN(const auto model,
                             pool_.Find(MeansDefaultModel(request.model()) ? "" : request.model()));
    CANVASS_ASSIGN_OR_RETURN(
        const Choice choice,
        ChooseStrategy(StrategyName(request.options().strategy()), model->strategies));
    CANVASS_ASSIGN_OR_RETURN(
        const Prompt prompt,
        model->prompter.Write(asked, {model->max_tokens, limits_.max_request_tokens}));
    CANVASS_ASSIGN_OR_RETURN(const WorkerReply reply,
                             pool_.Run(*model, prompt.tokens.tree, choice.strategy, context));

    const std::vector<std::vector<double>> probabilities = prompt.Probabilities(reply.logits);
    for (size_t i = 0; i < asked.questions.size(); ++i) {
      *response.add_answers() = WriteAnswer(asked.questions[i], probabilities[i]);
    }
    response.set_model(model->name);
    response.mutable_usage()->set_input_tokens(prompt.tokens.tree.NumTokens());
    v1::Trace& trace = *response.mutable_trace();
    trace.set_strategy(StrategyNamed(choice.strategy).value_or(v1::STRATEGY_UNSPECIFIED));
    trace.set_reason(choice.reason);
    trace.set_worker(reply.worker);
    trace.set_cached_tokens(reply.cached_tokens);
    trace.set_queue_ms(reply.queue_ms);
    trace.set_compute_ms(reply.compute_ms);
    return absl::OkStatus();
  }

  WorkerPool& pool_;
  const RequestLimits limits_;
};

}  // namespace

absl::Status ServeScheduler(const std::vector<std::string>& workers, const RequestLimits& limits,
                            const ServerSettings& server_settings) {
  WorkerPool pool(workers);
  CanvassService service(pool, limits);
  CANVASS_ASSIGN_OR_RETURN(
      RpcServer server, RpcServer::Start(server_settings, service, v1::Canvass::service_full_name(),
                                         kMaxRequestBytes));
  bool started = false;
  absl::Status failure;
  {
    const auto watchers = pool.Watch([&](const absl::Status& readiness) {
      server.SetServing(readiness.ok());
      if (readiness.ok()) {
        started = true;
      } else if (started) {
        Log("not serving: ", readiness.message());
      } else if (absl::IsInvalidArgument(readiness) && failure.ok()) {
        failure = readiness;
        RequestStop();
      }
    });
    WaitForStop();
  }
  return failure;
}

}  // namespace canvass
