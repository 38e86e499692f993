#include "worker/service/service.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "canvass/v1/canvass.pb.h"
#include "common/log.h"
#include "common/net/rpc.h"
#include "common/status.h"

namespace canvass {

namespace {

v1::Speculation WriteSpeculation(const JobOutput& output) {
  const auto& [accepted, by_model, by_grammar] = output.drafts;
  v1::Speculation message;
  message.set_drafter(output.drafter);
  message.set_proposed(accepted + by_model + by_grammar);
  message.set_accepted(accepted);
  message.set_refused_by_model(by_model);
  message.set_refused_by_grammar(by_grammar);
  message.set_forced(output.forced_tokens);
  return message;
}

Generation::Blocks ReadBlocks(const v1::BlockDiffusion& message) {
  Generation::Blocks blocks{.random_remasking = message.remasking() == v1::REMASKING_RANDOM,
                            .shift_logits = message.shift_logits()};
  if (message.has_gen_length()) blocks.gen_length = message.gen_length();
  if (message.has_block_length()) blocks.block_length = message.block_length();
  if (message.has_steps()) blocks.steps = message.steps();
  if (message.has_mask_id()) blocks.mask_id = message.mask_id();
  if (message.has_threshold()) blocks.threshold = message.threshold();
  if (message.has_neg_entropy()) blocks.neg_entropy = message.neg_entropy();
  return blocks;
}

}  // namespace

void WriteOutput(const JobOutput& output, wire::RunResponse& response) {
  response.mutable_logits()->Add(output.logits.begin(), output.logits.end());
  for (const std::vector<float>& extra : output.extras)
    response.add_extras()->mutable_values()->Add(extra.begin(), extra.end());
  response.set_draws(output.draws);
  response.mutable_tokens()->Add(output.tokens.begin(), output.tokens.end());
  response.set_text(output.text);
  response.set_evaluations(output.evaluations);
  response.set_stopped(output.stopped);
}

WorkerService::WorkerService(wire::DescribeResponse description, Vocabulary& vocabulary,
                             Speculator& speculator, Batcher& batcher, WorkerMetrics& metrics,
                             const ApiKeys& keys, CallGate& gate)
    : full_(std::move(description)),
      brief_(full_),
      vocabulary_(vocabulary),
      speculator_(speculator),
      batcher_(batcher),
      metrics_(metrics),
      keys_(keys),
      gate_(gate) {
  brief_.clear_tokenizer_json();
  brief_.clear_chat_template();
  brief_.clear_profile_json();
}

grpc::Status WorkerService::Describe(grpc::ServerContext* context,
                                     const wire::DescribeRequest* request,
                                     wire::DescribeResponse* response) {
  if (const absl::Status status = CheckKey(*context); !status.ok()) return ToGrpc(status);
  *response = request->with_tokenizer() ? full_ : brief_;
  if (request->with_profile()) response->set_profile_json(full_.profile_json());
  if (request->with_metrics()) response->set_metrics(metrics_.Text());
  response->set_draining(gate_.closed());
  const absl::MutexLock lock(mutex_);
  for (const auto& [scheduler, tokens] : booked_tokens_) {
    if (scheduler != request->scheduler())
      response->set_others_tokens(response->others_tokens() + tokens);
  }
  return grpc::Status::OK;
}

grpc::Status WorkerService::Run(grpc::ServerContext* context, const wire::RunRequest* request,
                                wire::RunResponse* response) {
  absl::Status status = CheckKey(*context);
  if (status.ok())
    status = Compute(*request, [context] { return context->IsCancelled(); }, nullptr, *response);
  return ToGrpc(status);
}

grpc::Status WorkerService::RunStream(grpc::ServerContext* context, const wire::RunRequest* request,
                                      grpc::ServerWriter<wire::RunResponse>* writer) {
  const auto send = [&](const JobOutput& output) {
    wire::RunResponse part;
    WriteOutput(output, part);
    writer->Write(part);
  };
  wire::RunResponse last;
  absl::Status status = CheckKey(*context);
  if (status.ok())
    status = Compute(*request, [context] { return context->IsCancelled(); }, send, last);
  if (status.ok()) writer->WriteLast(last, {});
  return ToGrpc(status);
}

absl::Status WorkerService::CheckKey(const grpc::ServerContext& context) const {
  return keys_.Check(Authorization(context)).status();
}

absl::StatusOr<Generation> WorkerService::ReadGeneration(const wire::RunRequest& run,
                                                         const std::function<bool()>& cancelled) {
  v1::GenerateRequest request;
  if (!request.ParseFromString(run.generation()))
    return Invalid("the generation's options are corrupt");
  Generation generation{.temperature = request.temperature(),
                        .seed = request.seed(),
                        .stop_tokens = {request.stop_tokens().begin(), request.stop_tokens().end()},
                        .stop_texts = {request.stop().begin(), request.stop().end()},
                        .forced_text = !request.has_forced_text() || request.forced_text(),
                        .draft_tokens = request.draft_tokens(),
                        .unmasked_drafts = request.unmasked_drafts(),
                        .speculator = &speculator_,
                        .scope = run.scope()};
  if (request.drafter() != v1::DRAFTER_UNSPECIFIED)
    generation.drafter =
        absl::AsciiStrToLower(absl::StripPrefix(v1::Drafter_Name(request.drafter()), "DRAFTER_"));
  if (request.has_max_new_tokens()) generation.max_new_tokens = request.max_new_tokens();
  if (!request.ignore_eos()) generation.end_tokens = vocabulary_.end_tokens();
  if (request.has_block_diffusion()) generation.blocks = ReadBlocks(request.block_diffusion());
  CANVASS_ASSIGN_OR_RETURN(generation.spellings, vocabulary_.Spellings());
  if (request.has_json_schema()) {
    CANVASS_ASSIGN_OR_RETURN(
        generation.grammar,
        vocabulary_.grammars().Start(request.json_schema(),
                                     generation.max_new_tokens.value_or(kDefaultSchemaTokens),
                                     cancelled));
  }
  return generation;
}

absl::Status WorkerService::Compute(const wire::RunRequest& request,
                                    std::function<bool()> cancelled,
                                    const Batcher::Progress& progress,
                                    wire::RunResponse& response) {
  if (request.fingerprint() != full_.fingerprint())
    return absl::UnavailableError("the worker now holds another model");
  Job job{.strategy = request.strategy(),
          .denoising = {std::max(1, request.steps()), request.draws(), request.seed()},
          .scope = request.scope(),
          .background = request.background(),
          .cancelled = std::move(cancelled)};
  for (const wire::Node& node : request.nodes()) {
    job.tree.nodes.push_back({.parent = node.parent(),
                              .tokens = {node.tokens().begin(), node.tokens().end()},
                              .labels = {node.labels().begin(), node.labels().end()},
                              .lasting = node.lasting()});
    for (const int percent : node.extras()) job.tree.nodes.back().extras.push_back({percent});
  }
  if (request.has_generation()) {
    CANVASS_ASSIGN_OR_RETURN(job.generation, ReadGeneration(request, job.cancelled));
  }
  return gate_.Pass([&] {
    CANVASS_ASSIGN_OR_RETURN(const JobResult result, RunJob(std::move(job), request, progress));
    WriteOutput(result, response);
    if (!result.drafter.empty())
      response.set_speculation(WriteSpeculation(result).SerializeAsString());
    response.set_cached_tokens(result.cached_tokens);
    response.set_queue_ms(result.queue_ms);
    response.set_compute_ms(result.compute_ms);
    response.set_own_ms(result.own_ms);
    return absl::OkStatus();
  });
}

absl::StatusOr<JobResult> WorkerService::RunJob(Job job, const wire::RunRequest& request,
                                                const Batcher::Progress& progress) {
  const int tokens = job.tree.NumTokens();
  metrics_.ChangeQueue(1, tokens);
  Book(request.scheduler(), request.booked_tokens());
  absl::StatusOr<JobResult> result = batcher_.Run(std::move(job), progress);
  Book(request.scheduler(), -request.booked_tokens());
  metrics_.ChangeQueue(-1, -tokens);
  metrics_.CountRequest(request.strategy(), tokens, result);
  if (absl::IsInternal(result.status())) {
    LogEvent("request failed", {{"request_id", request.request_id()},
                                {"error", std::string(result.status().message())}});
  }
  return result;
}

void WorkerService::Book(const std::string& scheduler, int tokens) {
  const absl::MutexLock lock(mutex_);
  booked_tokens_[scheduler] += tokens;
  if (booked_tokens_[scheduler] == 0) booked_tokens_.erase(scheduler);
}

}  // namespace canvass
