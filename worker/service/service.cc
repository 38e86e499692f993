#include "worker/service/service.h"

#include "common/base/log.h"
#include "common/base/status.h"
#include "common/net/tracing.h"
#include "worker/service/messages.h"

namespace canvass {
namespace {

// The job's shape with nothing cached, if it is of the kind that the profile predicts.
std::optional<Shape> ProfiledShape(const Job& job) {
  const std::vector<TokenTree::Node>& nodes = job.tree.nodes;
  if (job.generation || job.denoising.steps > 1 || job.denoising.draws > 0 || nodes.empty() ||
      job.tree.LayersPercent() < 100)
    return std::nullopt;
  const auto state = static_cast<int>(nodes[0].tokens.size());
  const auto read =
      std::ranges::count_if(nodes, [](const auto& node) { return !node.labels.empty(); });
  return Shape{state, 0, static_cast<int>(read), job.tree.NumTokens() - state};
}

}  // namespace

// A job from its arrival to its last message.
struct WorkerService::Running {
  std::shared_ptr<RpcCall> call;
  CallGate::Permit permit;
  wire::RunRequest request;
  OutputWriter writer{request.has_generate()};
  Span span{"canvass.worker.v1.Worker/Run", request.traceparent()};
};

std::vector<RpcMethod> WorkerService::Methods() {
  return {Method("Describe", &WorkerService::Describe), Method("Run", &WorkerService::Run)};
}

RpcMethod WorkerService::Method(const char* name, Handler handle) {
  return {name, [this, handle](const std::shared_ptr<RpcCall>& call) {
            if (const absl::Status key = keys_.Check(call->authorization).status(); !key.ok())
              return call->Finish(key, "");
            call->Receive([this, handle, call] {
              const absl::StatusOr<std::string> body = call->TakeBody(kMaxWorkerMessageBytes);
              const absl::Status status =
                  Guarded([&] { return body.ok() ? (this->*handle)(call, *body) : body.status(); });
              if (!status.ok()) call->Finish(status, "");
            });
          }};
}

absl::Status WorkerService::Describe(const std::shared_ptr<RpcCall>& call,
                                     const std::string& body) {
  wire::DescribeRequest request;
  if (!request.ParseFromString(body)) return Unparsable();
  wire::DescribeResponse response;
  *response.mutable_model() = description_.model();
  response.set_instance(description_.instance());
  response.set_draining(!gate_.Enter().ok());
  if (request.with_text_files()) *response.mutable_text_files() = description_.text_files();
  if (request.with_profile()) *response.mutable_profile() = description_.profile();
  if (request.with_metrics()) response.set_metrics(metrics_.Text());
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& [scheduler, tokens] : booked_tokens_) {
      if (scheduler != request.scheduler())
        response.set_others_tokens(response.others_tokens() + tokens);
    }
  }
  call->Finish(absl::OkStatus(), response.SerializeAsString());
  return absl::OkStatus();
}

absl::Status WorkerService::Run(const std::shared_ptr<RpcCall>& call, const std::string& body) {
  wire::RunRequest request;
  if (!request.ParseFromString(body)) return Unparsable();
  if (request.model().fingerprint() != description_.model().id().fingerprint())
    return absl::UnavailableError("the worker now holds another model");
  CANVASS_ASSIGN_OR_RETURN(CallGate::Permit permit, gate_.Enter());
  const auto running = std::make_shared<Running>(call, std::move(permit), std::move(request));
  if (!running->request.has_generate()) return Submit(running);
  (running->request.generate().has_json_schema() ? compiler_ : generations_).Post([this, running] {
    if (const absl::Status status = Guarded([&] { return Submit(running); }); !status.ok())
      running->call->Finish(status, "");
  });
  return absl::OkStatus();
}

absl::Status WorkerService::Submit(const std::shared_ptr<Running>& running) {
  const wire::RunRequest& request = running->request;
  Job job = ReadJob(request);
  job.cancelled = running->call->cancellation.get_token();
  if (std::optional<Generation>& generation = job.generation) {
    generation->speculator = &speculator_;
    if (!request.generate().ignore_eos()) generation->end_tokens = vocabulary_.end_tokens();
    CANVASS_ASSIGN_OR_RETURN(generation->spellings, vocabulary_.Spellings());
    if (request.generate().has_json_schema()) {
      CANVASS_ASSIGN_OR_RETURN(
          generation->grammar,
          vocabulary_.grammars().Start(request.generate().json_schema(),
                                       generation->max_new_tokens.value_or(kDefaultSchemaTokens),
                                       job.cancelled));
    }
  }
  if (request.stream()) {
    job.progress = [running](const JobOutput& output) {
      if (const auto part = running->writer.Next(output))
        running->call->Write(part->SerializeAsString());
    };
  }
  const int tokens = job.tree.NumTokens();
  metrics_.ChangeQueue(1, tokens);
  Book(request.scheduler(), request.booked_tokens());
  job.finish = [this, running, tokens, shape = ProfiledShape(job),
                strategy = job.strategy](const absl::StatusOr<JobResult>& result) {
    // These come first, since they are what may throw.
    wire::RunResponse reply = result.ok() ? running->writer.Last(*result) : wire::RunResponse();
    reply.mutable_timings()->set_inexact(description_.inexact());
    const std::string last = result.ok() ? reply.SerializeAsString() : "";
    Book(running->request.scheduler(), -running->request.booked_tokens());
    metrics_.ChangeQueue(-1, -tokens);
    metrics_.CountRequest(strategy, tokens, result);
    if (shape && result.ok() && result->resumed_tokens == 0 &&
        result->own_ms > 0.9 * result->compute_ms)
      audit_.Observe({strategy, shape->WithCached(result->cached_tokens), result->compute_ms});
    const wire::Timings& timings = reply.timings();
    LogFields notes = {{"request_id", running->request.request_id()},
                       {"strategy", strategy},
                       {"tokens", 1.0 * tokens},
                       {"cached_tokens", 1.0 * timings.cached_tokens()},
                       {"queue_ms", timings.queue_ms()},
                       {"compute_ms", timings.compute_ms()}};
    running->span.End(result.status(), notes);
    if (absl::IsInternal(result.status())) {
      notes.emplace_back("error", std::string(result.status().message()));
      LogEvent("request failed", notes);
    }
    running->call->Finish(result.status(), last);
  };
  engine_.Submit(std::move(job));
  return absl::OkStatus();
}

void WorkerService::Book(const std::string& scheduler, int tokens) {
  const absl::MutexLock lock(mutex_);
  booked_tokens_[scheduler] += tokens;
  if (booked_tokens_[scheduler] == 0) booked_tokens_.erase(scheduler);
}

}  // namespace canvass
