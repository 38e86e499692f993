#include "worker/service/messages.h"

#include "absl/strings/strip.h"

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

Generation ReadGeneration(const v1::GenerateRequest& request) {
  Generation generation{.temperature = request.temperature(),
                        .seed = request.seed(),
                        .stop_tokens = {request.stop_tokens().begin(), request.stop_tokens().end()},
                        .stop_texts = {request.stop().begin(), request.stop().end()},
                        .forced_text = !request.has_forced_text() || request.forced_text(),
                        .draft_tokens = request.draft_tokens(),
                        .unmasked_drafts = request.unmasked_drafts()};
  if (request.drafter() != v1::DRAFTER_UNSPECIFIED)
    generation.drafter =
        absl::AsciiStrToLower(absl::StripPrefix(v1::Drafter_Name(request.drafter()), "DRAFTER_"));
  if (request.has_max_new_tokens()) generation.max_new_tokens = request.max_new_tokens();
  if (request.has_block_diffusion()) generation.blocks = ReadBlocks(request.block_diffusion());
  return generation;
}

}  // namespace

Job ReadJob(const wire::RunRequest& request) {
  Job job{
      .scope = {request.scope()}, .account = request.account(), .background = request.background()};
  if (request.weight() > 0) job.weight = request.weight();
  if (request.has_public_tokens()) job.scope.public_tokens = std::max(0, request.public_tokens());
  if (const v1::GenerateRequest& generate = request.generate(); request.has_generate()) {
    job.tree.nodes = {
        {.tokens = {generate.prompt_tokens().begin(), generate.prompt_tokens().end()}}};
    job.generation = ReadGeneration(generate);
    job.scope.prompt_tokens = generate.prompt_tokens_size();
    job.generation->scope = job.scope;
    job.strategy = generate.has_block_diffusion() ? "block_diffusion" : "autoregressive";
    return job;
  }
  const wire::ScoreJob& score = request.score();
  job.strategy = PlannerName(score);
  job.denoising = {std::max(1, score.steps()), score.draws(), score.seed()};
  job.tree.reading = static_cast<TokenTree::Reading>(score.reading());
  job.tree.probe = {score.probe_depth_percent(), score.probe_ticket()};
  for (const wire::Node& node : score.nodes()) {
    job.tree.nodes.push_back({.parent = node.has_parent() ? node.parent() : -1,
                              .tokens = {node.tokens().begin(), node.tokens().end()},
                              .labels = {node.labels().begin(), node.labels().end()},
                              .lasting = node.lasting()});
    for (const wire::Extra& extra : node.extras())
      job.tree.nodes.back().extras.push_back({extra.hidden_depth_percent()});
  }
  return job;
}

std::optional<wire::RunResponse> OutputWriter::Next(const JobOutput& output) {
  const auto news = [](const auto& list, ptrdiff_t& written) {
    return std::span(list).subspan(std::exchange(written, std::ssize(list)));
  };
  wire::RunResponse part;
  if (generation_) {
    const auto tokens = news(output.tokens, tokens_);
    const auto text = news(output.text, bytes_);
    part.mutable_generate()->mutable_tokens()->Add(tokens.begin(), tokens.end());
    part.mutable_generate()->set_text(text.data(), text.size());
    return tokens.empty() && text.empty() ? std::nullopt : std::optional(std::move(part));
  }
  wire::ScoreOutput& score = *part.mutable_score();
  const auto logits = news(output.logits, logits_);
  score.mutable_logits()->Add(logits.begin(), logits.end());
  score.set_draws(output.draws);
  for (const std::vector<float>& extra : news(output.extras, extras_))
    score.add_extras()->mutable_values()->Add(extra.begin(), extra.end());
  return logits.empty() && score.extras().empty() ? std::nullopt : std::optional(std::move(part));
}

wire::RunResponse OutputWriter::Last(const JobResult& result) {
  wire::RunResponse last = Next(result).value_or(wire::RunResponse());
  if (generation_) {
    v1::GenerateResponse& reply = *last.mutable_generate();
    reply.set_finish_reason(result.stopped ? v1::FINISH_REASON_STOP : v1::FINISH_REASON_LENGTH);
    reply.set_nfe(result.evaluations);
    if (!result.drafter.empty()) *reply.mutable_speculation() = WriteSpeculation(result);
  }
  wire::Timings& timings = *last.mutable_timings();
  timings.set_cached_tokens(result.cached_tokens);
  timings.set_queue_ms(result.queue_ms);
  timings.set_compute_ms(result.compute_ms);
  timings.set_own_ms(result.own_ms);
  timings.set_resumed_tokens(result.resumed_tokens);
  return last;
}

}  // namespace canvass
