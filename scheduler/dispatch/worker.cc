#include "scheduler/dispatch/worker.h"

#include <algorithm>

#include "common/base/status.h"

namespace canvass {

namespace {

// A generation has no strategies to choose from.
Choice OnlyWayToGenerate(const Generating& generating, const Shape& shape,
                         const StrategyCost& cost) {
  const int context = shape.state_tokens + generating.new_tokens / 2;
  const double ms =
      cost.PredictMs({shape.state_tokens, shape.cached_tokens}) +
      generating.passes * cost.PredictMs({context, context, 1, generating.pass_tokens});
  return {.candidates = {{generating.mode, ms}}, .reason = Choice::Reason::kOnly};
}

wire::RunRequest WriteRunRequest(const Work& work, const Worker::Offer& offer, int attempt) {
  wire::RunRequest request;
  *request.mutable_model() = work.model.id();
  request.set_scope(work.caller.account.scope);
  // A retry has waited once already, and should not wait again behind its account's later work.
  request.set_account(absl::StrCat(work.caller.account.id, attempt > 1 ? " retried" : ""));
  request.set_weight(work.caller.account.weight);
  if (const std::optional<int> tokens = work.CoarseAfter()) request.set_public_tokens(*tokens);
  request.set_background(work.background);
  request.set_stream(work.stream);
  request.set_request_id(work.caller.request_id);
  request.set_traceparent(work.caller.traceparent);
  request.set_booked_tokens(work.background ? 0 : offer.shape.computed_tokens());
  if (work.generating) {
    const std::vector<Token>& prompt = work.tree.nodes[0].tokens;
    (*request.mutable_generate() = work.generating->options)
        .mutable_prompt_tokens()
        ->Assign(prompt.begin(), prompt.end());
    return request;
  }
  wire::ScoreJob& job = *request.mutable_score();
  job.set_strategy(StrategyOf(offer.choice.chosen().strategy));
  job.set_joint(offer.choice.chosen().joint());
  job.set_steps(work.denoising.steps);
  job.set_draws(work.denoising.draws);
  job.set_seed(work.denoising.seed);
  job.set_reading(static_cast<wire::Reading>(work.Tree(job.joint()).reading));
  job.set_probe_depth_percent(work.tree.probe.depth_percent);
  job.set_probe_ticket(work.tree.probe.ticket);
  for (const TokenTree::Node& node : work.Tree(job.joint()).nodes) {
    wire::Node& message = *job.add_nodes();
    if (node.parent >= 0) message.set_parent(node.parent);
    message.set_lasting(node.lasting);
    message.mutable_tokens()->Add(node.tokens.begin(), node.tokens.end());
    message.mutable_labels()->Add(node.labels.begin(), node.labels.end());
    for (const auto [percent] : node.extras)
      percent > 0 ? message.add_extras()->set_hidden_depth_percent(percent)
                  : message.add_extras()->set_log_sum_exp(true);
  }
  return request;
}

}  // namespace

absl::Status NoWorker() { return absl::UnavailableError("no worker is ready; try again shortly"); }

Worker::State Worker::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

Profile Worker::profile() const {
  const std::scoped_lock lock(mutex_);
  return costs_->profile();
}

bool Worker::busy() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::max(booked_us_) > 0;
}

void Worker::Adopt(std::shared_ptr<const ServedModel> model, Profile profile) {
  const std::scoped_lock lock(mutex_);
  state_.model = std::move(model);
  costs_.emplace(std::move(profile));
  prefixes_ = PrefixIndex(state_.model->info.cache_tokens());
}

void Worker::SetStatus(absl::Status status, int64_t others_tokens) {
  const std::scoped_lock lock(mutex_);
  state_.status = std::move(status);
  state_.doubted = false;
  ++state_.checks;
  others_tokens_ = others_tokens;
}

void Worker::CountDeath() {
  const std::scoped_lock lock(mutex_);
  ++state_.deaths;
}

bool Worker::Serves(const ServedModel& model) const {
  return state_.status.ok() && state_.model->id().fingerprint() == model.id().fingerprint();
}

std::optional<double> Worker::TokenMs(const ServedModel& model) const {
  const std::scoped_lock lock(mutex_);
  if (!Serves(model)) return std::nullopt;
  const StrategyCost& cost = costs_->profile().strategies[0];
  return cost.FullPassMs() / cost.pass_tokens;
}

Shape Worker::ShapeHere(const Footprint::OfTree& tree) const {
  const int cached = prefixes_.CachedTokens(tree.state);
  // A state that sees all of itself is cached whole or not at all.
  const bool spoilt = state_.model->diffusion.attention == Diffusion::Attention::kBidirectional &&
                      cached < tree.shape.state_tokens;
  return tree.shape.WithCached(spoilt ? 0 : cached);
}

Worker::Lane Worker::LaneOf(const Work& work, const Shape& shape) const {
  if (work.background) return kBackground;
  if (work.generating) return kLong;
  return shape.computed_tokens() > costs_->profile().strategies[0].pass_tokens ? kLong : kShort;
}

absl::StatusOr<Worker::Offer> Worker::Quote(const Work& work, const Footprint& footprint) const {
  const std::scoped_lock lock(mutex_);
  if (!Serves(work.model) || footprint.plain.depth > state_.model->max_tokens()) return NoWorker();
  std::optional<Shape> joint;
  if (footprint.joint) {
    if (footprint.joint->depth > state_.model->max_tokens()) return NoWorker();
    joint = ShapeHere(*footprint.joint);
  }
  const std::vector<StrategyCost>& costs = costs_->profile().strategies;
  Offer offer{.shape = ShapeHere(footprint.plain), .pass_ms = costs[0].FullPassMs()};
  StrategyConstraints constraints = work.constraints;
  // On a busy worker, most of a light request's time is the other work in its passes.
  if (offer.shape.computed_tokens() <= costs[0].pass_tokens / 4) {
    const double live_ms = static_cast<double>(booked_us_[kShort] + booked_us_[kLong]) / 1000;
    constraints.shared_pass_ms = std::min(live_ms, offer.pass_ms) / 4;
  }
  CANVASS_ASSIGN_OR_RETURN(
      offer.choice, work.generating ? OnlyWayToGenerate(*work.generating, offer.shape, costs[0])
                                    : Choose(costs, offer.shape, constraints, joint));
  if (offer.choice.chosen().joint()) offer.shape = *joint;
  offer.wait_ms = offer.pass_ms / costs[0].pass_tokens * static_cast<double>(others_tokens_);
  for (int lane = kShort; lane < kNumLanes; ++lane) {
    // Work that it overtakes holds it up by a pass at most.
    const double ms = static_cast<double>(booked_us_[lane]) / 1000;
    offer.wait_ms += lane <= LaneOf(work, offer.shape) ? ms : std::min(ms, offer.pass_ms);
  }
  return offer;
}

Worker::Booking Worker::Book(const Work& work, const Footprint& footprint, Offer offer) {
  const std::scoped_lock lock(mutex_);
  if (!work.generating) costs_->Commit(offer.choice);
  const Footprint::OfTree& tree = footprint.Of(offer.choice.chosen());
  offer.shape = ShapeHere(tree);
  prefixes_.Remember(tree.state);  // At once, so that the same state arriving now comes here too.
  const Lane lane = LaneOf(work, offer.shape);
  const int64_t us = 1 + static_cast<int64_t>(1000 * offer.choice.chosen().predicted_ms);
  booked_us_[lane] += us;
  const auto release = [self = shared_from_this(), lane, us](void* /*nothing*/) {
    const std::scoped_lock releasing(self->mutex_);
    self->booked_us_[lane] -= us;
  };
  return {shared_from_this(), std::move(offer), std::shared_ptr<void>(nullptr, release)};
}

absl::Status Worker::Explain(const absl::Status& failure, const Caller& caller) {
  CANVASS_RETURN_IF_ERROR(caller.Waiting());
  // A health check has cancelled it, and has marked the worker down already.
  if (absl::IsCancelled(failure)) return NoWorker();
  if (!absl::IsUnavailable(failure) && !absl::IsUnauthenticated(failure)) return failure;
  // One call says little of the worker, so its next check decides whether it is down.
  const std::scoped_lock lock(mutex_);
  state_.doubted = true;
  return absl::UnavailableError(failure.message());
}

void Worker::CountRuns(int started, int running) {
  const std::scoped_lock lock(mutex_);
  state_.runs += started;
  state_.running += running;
}

void Worker::Run(const Work& work, const Offer& offer, int attempt,
                 std::function<void(absl::StatusOr<wire::Timings>)> done) {
  const auto timings = std::make_shared<wire::Timings>();
  const auto on_reply = [&work, timings, own = Attempt{attempt, offer.choice.chosen().joint()}](
                            const wire::RunResponse& reply) {
    *timings = reply.timings();
    work.on_output(reply, own);
  };
  auto on_end = [this, self = shared_from_this(), &work, offer, timings,
                 done = std::move(done)](const absl::Status& status) {
    CountRuns(0, -1);
    if (!status.ok()) return done(Explain(status, work.caller));
    // The profile is of answers in one step, with the default draws and every layer.
    if (!work.generating && work.denoising.steps <= 1 && work.denoising.draws == 0 &&
        offer.shape.layers_percent == 100 && timings->resumed_tokens() == 0) {
      const std::scoped_lock lock(mutex_);
      costs_->Observe(offer.choice.chosen().strategy,
                      offer.shape.WithCached(timings->cached_tokens()), timings->own_ms(),
                      timings->own_ms() / timings->compute_ms());
    }
    done(*timings);
  };
  CountRuns(1, 1);
  link_->Run(WriteRunRequest(work, offer, attempt), work.caller, on_reply, std::move(on_end));
}

}  // namespace canvass
