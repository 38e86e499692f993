#include "scheduler/dispatch/worker.h"

#include <algorithm>

#include "common/status.h"

namespace canvass {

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

Worker::Lane Worker::LaneOf(const Work& work, const Shape& shape) const {
  if (work.background) return kBackground;
  return shape.computed_tokens() > costs_->profile().strategies[0].pass_tokens ? kLong : kShort;
}

absl::StatusOr<Worker::Offer> Worker::Quote(const Work& work, const StateKey& state) const {
  const int depth = work.tree.Depth();
  const int state_tokens = static_cast<int>(work.tree.nodes[0].tokens.size());
  Offer offer{.shape = {state_tokens, 0, work.questions, work.tree.NumTokens() - state_tokens}};
  const std::scoped_lock lock(mutex_);
  if (!state_.status.ok() || state_.model->fingerprint != work.model.fingerprint ||
      depth > state_.model->max_tokens)
    return NoWorker();
  const std::vector<StrategyCost>& costs = costs_->profile().strategies;
  offer.shape.cached_tokens = prefixes_.CachedTokens(state);
  CANVASS_ASSIGN_OR_RETURN(offer.choice, Choose(costs, offer.shape, work.wishes));
  offer.pass_ms = costs[0].FullPassMs();
  offer.token_ms = offer.pass_ms / costs[0].pass_tokens;
  offer.wait_ms = offer.token_ms * static_cast<double>(others_tokens_);
  for (int lane = kShort; lane < kNumLanes; ++lane) {
    // Work that it overtakes holds it up by a pass at most.
    const double ms = static_cast<double>(booked_us_[lane]) / 1000;
    offer.wait_ms += lane <= LaneOf(work, offer.shape) ? ms : std::min(ms, offer.pass_ms);
  }
  return offer;
}

Worker::Booking Worker::Book(const Work& work, const StateKey& state, Offer offer) {
  const std::scoped_lock lock(mutex_);
  costs_->Commit(offer.choice);
  prefixes_.Remember(state);  // At once, so that the same state arriving now comes here too.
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
  const std::string& strategy = offer.choice.chosen().strategy;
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
  for (const TokenTree::Node& node : work.tree.nodes) labels += node.labels.size();
  if (reply->logits.size() != labels) {
    return absl::InternalError(absl::StrCat("worker ", address_, " sent ", reply->logits.size(),
                                            " logits for ", labels, " labels"));
  }
  const std::scoped_lock lock(mutex_);
  costs_->Observe(strategy, offer.shape.WithCached(reply->cached_tokens), reply->own_ms,
                  reply->own_ms / reply->compute_ms);
  return reply;
}

}  // namespace canvass
