#include "scheduler/dispatch/worker.h"

#include <algorithm>

#include "common/status.h"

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

void Worker::Adopt(std::shared_ptr<const ServedModel> model, int cache_tokens, Profile profile) {
  const std::scoped_lock lock(mutex_);
  state_.model = std::move(model);

  costs_.emplace(std::move(profile));
  prefixes_ = PrefixIndex(cache_tokens);
}

void Worker::SetStatus(absl::Status status, int64_t others_tokens) {
  const std::scoped_lock lock(mutex_);
  state_.status = std::move(status);
  others_tokens_ = others_tokens;
}

bool Worker::Serves(const ServedModel& model) const {
  return state_.status.ok() && state_.model->fingerprint == model.fingerprint;
}

std::optional<double> Worker::TokenMs(const ServedModel& model) const {
  const std::scoped_lock lock(mutex_);
  if (!Serves(model)) return std::nullopt;
  const StrategyCost& cost = costs_->profile().strategies[0];
  return cost.FullPassMs() / cost.pass_tokens;
}

Shape Worker::ShapeHere(const Demand::Form& form) const {
  const int cached = prefixes_.CachedTokens(form.state);
  // A state that sees all of itself is cached whole or not at all.
  const bool spoilt = state_.model->diffusion.attention == Diffusion::Attention::kBidirectional &&
                      cached < form.shape.state_tokens;
  return form.shape.WithCached(spoilt ? 0 : cached);
}

Worker::Lane Worker::LaneOf(const Work& work, const Shape& shape) const {
  if (work.background) return kBackground;
  if (work.generating) return kLong;
  return shape.computed_tokens() > costs_->profile().strategies[0].pass_tokens ? kLong : kShort;
}

absl::StatusOr<Worker::Offer> Worker::Quote(const Work& work, const Demand& demand) const {
  const std::scoped_lock lock(mutex_);
  if (!Serves(work.model) || demand.plain.depth > state_.model->max_tokens) return NoWorker();
  std::optional<Shape> joint;
  if (demand.joint) {
    if (demand.joint->depth > state_.model->max_tokens) return NoWorker();
    joint = ShapeHere(*demand.joint);
  }
  const std::vector<StrategyCost>& costs = costs_->profile().strategies;
  Offer offer{.shape = ShapeHere(demand.plain)};
  CANVASS_ASSIGN_OR_RETURN(
      offer.choice, work.generating ? OnlyWayToGenerate(*work.generating, offer.shape, costs[0])
                                    : Choose(costs, offer.shape, work.wishes, joint));
  if (offer.choice.chosen().joint()) offer.shape = *joint;
  offer.pass_ms = costs[0].FullPassMs();
  offer.wait_ms = offer.pass_ms / costs[0].pass_tokens * static_cast<double>(others_tokens_);
  for (int lane = kShort; lane < kNumLanes; ++lane) {
    // Work that it overtakes holds it up by a pass at most.
    const double ms = static_cast<double>(booked_us_[lane]) / 1000;
    offer.wait_ms += lane <= LaneOf(work, offer.shape) ? ms : std::min(ms, offer.pass_ms);
  }
  return offer;
}

Worker::Booking Worker::Book(const Work& work, const Demand& demand, Offer offer) {
  const std::scoped_lock lock(mutex_);
  if (!work.generating) costs_->Commit(offer.choice);
  const Demand::Form& form = demand.Of(offer.choice.chosen());
  offer.shape = ShapeHere(form);
  prefixes_.Remember(form.state);  // At once, so that the same state arriving now comes here too.
  const Lane lane = LaneOf(work, offer.shape);
  const int64_t us = 1 + static_cast<int64_t>(1000 * offer.choice.chosen().predicted_ms);
  booked_us_[lane] += us;
  const auto release = [self = shared_from_this(), lane, us](void* /*nothing*/) {
    const std::scoped_lock releasing(self->mutex_);
    self->booked_us_[lane] -= us;
  };
  return {shared_from_this(), std::move(offer), std::shared_ptr<void>(nullptr, release)};
}

absl::StatusOr<WorkerReply> Worker::Run(const Work& work, const Offer& offer) {
  const int abandonments = abandonments_;
  const Choice::Candidate& strategy = offer.choice.chosen();
  absl::StatusOr<WorkerReply> reply =
      link_->Run(work, strategy, work.background ? 0 : offer.shape.computed_tokens(),
                 [&] { return abandonments_ != abandonments || !work.caller.Waiting().ok(); });
  if (!reply.ok()) {
    CANVASS_RETURN_IF_ERROR(work.caller.Waiting());
    const absl::Status& status = reply.status();
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status) &&
        !absl::IsUnauthenticated(status))
      return status;
    // Until its next check says otherwise.
    absl::Status lost = absl::UnavailableError(status.message());
    if (abandonments_ == abandonments) SetStatus(lost);
    return lost;
  }
  size_t labels = 0;
  for (const TokenTree::Node& node : work.Tree(reply->joint).nodes) labels += node.labels.size();
  if (reply->logits.size() != labels * reply->draws) {
    return absl::InternalError(absl::StrCat("worker ", address_, " sent ", reply->logits.size(),
                                            " logits for ", labels, " labels"));
  }
  // The profile is of answers in one step, with the default draws and every layer.
  if (work.generating || work.denoising.steps > 1 || work.denoising.draws > 0 ||
      work.tree.LayersPercent() < 100)
    return reply;
  const std::scoped_lock lock(mutex_);
  costs_->Observe(strategy.strategy, offer.shape.WithCached(reply->cached_tokens), reply->own_ms,
                  reply->own_ms / reply->compute_ms);
  return reply;
}

}  // namespace canvass
