#include "scheduler/dispatch/dispatcher.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/status.h"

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
bool WouldBeLate(const Work& work, const Worker::Offer& offer, Clock::time_point now) {
  if (work.caller.deadline == Clock::time_point::max()) return false;
  const double slack_ms =
      Milliseconds(work.caller.deadline - now) - offer.choice.chosen().predicted_ms;
  // Later arrivals fill up its last pass.
  return slack_ms > 0 && 1.2 * offer.wait_ms + std::min(offer.wait_ms, offer.pass_ms) > slack_ms;
}

}  // namespace

struct Dispatcher::Request {
  const Work& work;
  Footprint footprint;
  Done done;
  AdmissionQueue::Ticket ticket;
  Worker::Booking booking;
  int attempts = 0;
  Clock::time_point patient_until;  // For a worker.
};

Dispatcher::Dispatcher(WorkerPool& pool, Options options)
    : pool_(pool), options_(std::move(options)) {
  pool_.SetListener([this] { ReviewWaiting(); });
}

absl::StatusOr<Dispatcher::Route> Dispatcher::FindRoute(const Work& work,
                                                        const Footprint& footprint) const {
  std::vector<Route> routes;
  absl::Status failure = NoWorker();
  const auto ask = [&](const std::vector<std::shared_ptr<Worker>>& workers) {
    for (const auto& worker : workers) {
      absl::StatusOr<Worker::Offer> offer = worker->Quote(work, footprint);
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
    return footprint.plain.state.Affinity(route.worker->address());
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

absl::Status Dispatcher::Place(Request& request) {
  const Work& work = request.work;
  CANVASS_ASSIGN_OR_RETURN(Route route, FindRoute(work, request.footprint));
  if (const Worker::Offer& offer = route.offer; request.ticket == nullptr) {
    const double retry_after_ms =
        std::max(offer.wait_ms / 4, std::min(offer.wait_ms, offer.pass_ms));
    if (WouldBeLate(work, offer, options_.now())) {
      return Overloaded("deadline",
                        absl::StrCat("the ", std::llround(offer.wait_ms),
                                     " ms of work ahead leave too little of the deadline"),
                        retry_after_ms);
    }
    CANVASS_ASSIGN_OR_RETURN(
        request.ticket,
        queue_.Admit(work.model.name(), offer.shape.computed_tokens(), work.background,
                     {QueueLimitTokens(work.model), options_.queue.max_requests}, retry_after_ms));
  }
  request.booking = route.worker->Book(work, request.footprint, std::move(route.offer));
  return absl::OkStatus();
}

absl::Status Dispatcher::Submit(const Work& work, WhenFull when_full, Done done) {
  const auto request = std::make_shared<Request>(work, Footprint(work), std::move(done));
  {
    const std::scoped_lock lock(mutex_);
    absl::Status placed = Place(*request);
    if (absl::IsResourceExhausted(placed) && when_full == WhenFull::kWait) {
      waiting_.push_back(request);
      return absl::OkStatus();
    }
    CANVASS_RETURN_IF_ERROR(placed);
  }
  Send(request);
  return absl::OkStatus();
}

void Dispatcher::Send(const std::shared_ptr<Request>& request) {
  if (++request->attempts > 1) options_.on_retry(request->work);
  const std::shared_ptr<Worker> worker = request->booking.worker;  // It may be rebooked meanwhile.
  worker->Run(request->work, request->booking.offer, request->attempts,
              [this, request](absl::StatusOr<wire::Timings> timings) {
                EndAttempt(request, std::move(timings));
              });
}

void Dispatcher::EndAttempt(const std::shared_ptr<Request>& request,
                            absl::StatusOr<wire::Timings> timings) {
  request->booking.hold.reset();
  const bool lost = absl::IsUnavailable(timings.status());
  if (lost && request->attempts < options_.max_attempts) {
    request->patient_until = options_.now() + options_.patience;
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push_front(request);
    }
    return ReviewWaiting();
  }
  request->ticket.reset();
  ReviewWaiting();
  const Done done = std::exchange(request->done, nullptr);
  if (lost)
    return done(absl::AbortedError(
        absl::StrCat("a worker died or stalled on each of ", request->attempts, " attempts")));
  if (!timings.ok()) return done(timings.status());
  done(Outcome{*std::move(timings), request->booking.worker->address(),
               request->booking.offer.choice, request->attempts});
}

void Dispatcher::ReviewWaiting() {
  std::vector<std::pair<std::shared_ptr<Request>, absl::Status>> decided;
  {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = options_.now();
    std::set<std::pair<std::string_view, bool>> full;  // The queues that have refused one.
    waiting_.remove_if([&](const std::shared_ptr<Request>& request) {
      const std::pair<std::string_view, bool> queue(request->work.model.name(),
                                                    request->work.background);
      absl::Status status = request->work.caller.Waiting(now);
      if (status.ok() && request->ticket == nullptr && full.contains(queue)) return false;
      if (status.ok()) status = Place(*request);
      if (absl::IsResourceExhausted(status)) full.insert(queue);
      if (absl::IsResourceExhausted(status) ||
          (absl::IsUnavailable(status) && now < request->patient_until))
        return false;
      decided.emplace_back(request, std::move(status));
      return true;
    });
  }
  for (const auto& [request, status] : decided) {
    if (!status.ok()) request->ticket.reset();
    status.ok() ? Send(request) : std::exchange(request->done, nullptr)(status);
  }
}

}  // namespace canvass
