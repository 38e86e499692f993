#include "scheduler/dispatch/dispatcher.h"

#include <algorithm>
#include <cmath>

#include "common/status.h"

namespace canvass {
namespace {

// By default each worker adds this much work to the queue's limit, or this many tokens if that is
// more.
constexpr double kQueueMs = 10'000;
constexpr double kLeastQueueTokens = 8192;

// Computing delays the requests behind as well as this one, so it weighs more than waiting.
constexpr double kComputeWeight = 2;
// Another scheduler may have left the state at its home, so other workers must be clearly better.
constexpr double kAwayWeight = 1.5;

// Whether only the queue stands between the work and its deadline. Running it then would take time
// from requests that can still be answered.
bool WouldBeLate(const Work& work, const Worker::Offer& offer) {
  if (work.caller.deadline == Clock::time_point::max()) return false;
  const double slack_ms =
      Milliseconds(work.caller.deadline - Clock::now()) - offer.choice.chosen().predicted_ms;
  // Later arrivals fill up its last pass.
  return slack_ms > 0 && 1.2 * offer.wait_ms + std::min(offer.wait_ms, offer.pass_ms) > slack_ms;
}

}  // namespace

absl::StatusOr<Dispatcher::Route> Dispatcher::FindRoute(const Work& work,
                                                        const Demand& demand) const {
  std::vector<Route> routes;
  absl::Status failure = NoWorker();
  const auto ask = [&](const std::vector<std::shared_ptr<Worker>>& workers) {
    for (const auto& worker : workers) {
      absl::StatusOr<Worker::Offer> offer = worker->Quote(work, demand);
      if (offer.ok()) {
        routes.push_back({worker, *std::move(offer)});
      } else if (!absl::IsUnavailable(offer.status())) {
        failure = offer.status();
      }
    }
  };
  ask(pool_.Workers());
  // The last worker of its revision may have left the list since the work was bound to it.
  if (routes.empty()) ask(pool_.Leaving());
  if (routes.empty()) return failure;
  const Route& home = *std::ranges::max_element(routes, {}, [&](const Route& route) {
    return demand.plain.state.Affinity(route.worker->address());
  });
  return *std::ranges::min_element(routes, {}, [&](const Route& route) {
    const bool away =
        &route != &home && route.offer.shape.cached_tokens < route.offer.shape.state_tokens;
    return route.offer.wait_ms +
           kComputeWeight * (away ? kAwayWeight : 1) * route.offer.choice.chosen().predicted_ms;
  });
}

int64_t Dispatcher::QueueLimitTokens(const ServedModel& model) const {
  if (options_.queue.max_tokens > 0) return options_.queue.max_tokens;
  double tokens = 0;
  for (const auto& worker : pool_.Workers()) {
    if (const std::optional<double> token_ms = worker->TokenMs(model))
      tokens += std::clamp(kQueueMs / *token_ms, kLeastQueueTokens, 1e9);
  }
  return std::llround(std::max(tokens, kLeastQueueTokens));
}

absl::StatusOr<Dispatcher::Admitted> Dispatcher::Admit(const Work& work) {
  Demand demand(work);
  const int64_t limit_tokens = QueueLimitTokens(work.model);
  const std::scoped_lock lock(routing_);
  CANVASS_ASSIGN_OR_RETURN(Route route, FindRoute(work, demand));
  const Worker::Offer& offer = route.offer;
  const double retry_after_ms = std::max(offer.wait_ms / 4, std::min(offer.wait_ms, offer.pass_ms));
  if (WouldBeLate(work, offer)) {
    return Overloaded("deadline",
                      absl::StrCat("the ", std::llround(offer.wait_ms),
                                   " ms of work ahead leave too little of the deadline"),
                      retry_after_ms);
  }
  CANVASS_ASSIGN_OR_RETURN(
      AdmissionQueue::Ticket ticket,
      queue_.Admit(work.model.name, offer.shape.computed_tokens(), work.background,
                   {limit_tokens, options_.queue.max_requests}, retry_after_ms));
  Worker::Booking booking = route.worker->Book(work, demand, std::move(route.offer));
  return Admitted{std::move(demand), std::move(ticket), std::move(booking)};
}

absl::StatusOr<Worker::Booking> Dispatcher::Rebook(const Work& work, const Demand& demand) {
  for (const auto end = Clock::now() + options_.patience;;
       std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    CANVASS_RETURN_IF_ERROR(work.caller.Waiting());
    const std::scoped_lock lock(routing_);
    absl::StatusOr<Route> route = FindRoute(work, demand);
    if (route.ok()) return route->worker->Book(work, demand, std::move(route->offer));
    if (Clock::now() >= end) return route.status();
  }
}

absl::StatusOr<Dispatcher::Outcome> Dispatcher::Run(const Work& work, Admitted admitted) {
  const AdmissionQueue::Ticket ticket = std::move(admitted.ticket);
  Worker::Booking booking = std::move(admitted.booking);
  for (int attempts = 1;; ++attempts) {
    absl::StatusOr<WorkerReply> reply = booking.worker->Run(work, booking.offer);
    booking.hold.reset();
    if (reply.ok())
      return Outcome{*std::move(reply), booking.worker->address(), std::move(booking.offer.choice),
                     attempts};
    if (!absl::IsUnavailable(reply.status())) return reply.status();
    if (attempts == options_.max_attempts) {
      return absl::AbortedError(
          absl::StrCat("a worker died or stalled on each of ", attempts, " attempts"));
    }
    CANVASS_ASSIGN_OR_RETURN(booking, Rebook(work, admitted.demand));
    options_.on_retry(work);
  }
}

}  // namespace canvass
