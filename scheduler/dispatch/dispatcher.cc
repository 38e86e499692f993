#include "scheduler/dispatch/dispatcher.h"

#include <algorithm>
#include <cmath>

#include "common/net/overload.h"
#include "scheduler/dispatch/routing.h"

namespace canvass {
namespace {

// By default each worker adds this much work to the queue's limit, or this many tokens if that is
// more.
constexpr double kQueueMs = 10'000;
constexpr double kLeastQueueTokens = 8192;

absl::Status KillsWorkers() {
  return absl::AbortedError(
      "workers died each time that they ran this request, so it is not tried again for a while");
}

double TokensPerMs(const WorkerPool& pool, const ServedModel& model) {
  double tokens = 1e-9;
  for (const auto& worker : pool.Workers()) tokens += 1 / worker->TokenMs(model).value_or(HUGE_VAL);
  return tokens;
}

}  // namespace

struct Dispatcher::Request : AdmissionQueue::Claim {
  Request(const Work& work, Done done) : work(work), footprint(work), done(std::move(done)) {}

  const Work& work;
  Footprint footprint;
  Done done;
  int64_t number = 0;
  bool queued = false;
  Clock::time_point not_before;                              // By its account's rate.
  Clock::time_point waits_until = Clock::time_point::max();  // For room, and later for a worker.
  double retry_after_ms = 0;
  Worker::Booking booking;
  int attempts = 0;
  Suspicion suspicion;
  Worker::State sent;                 // Its worker, just before the last attempt.
  std::optional<Worker::State> lost;  // And as that was lost, until the worker has been checked.
};

Dispatcher::Dispatcher(WorkerPool& pool, Options options)
    : pool_(pool), options_(std::move(options)) {
  pool_.SetListener([this] { Review(); });
}

AdmissionQueue::Depth Dispatcher::QueueDepth(const ServedModel& model) const {
  const std::scoped_lock lock(mutex_);
  const auto queue = queues_.find(model.name());
  return queue == queues_.end() ? AdmissionQueue::Depth() : queue->second.depth();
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

absl::Status Dispatcher::Submit(const Work& work, Refusal refusal, Done done) {
  const auto request = std::make_shared<Request>(work, std::move(done));
  Decisions decisions;
  std::unique_lock lock(mutex_);
  absl::Status status = Accept(request, refusal, decisions);
  lock.unlock();
  Carry(decisions);
  return status;
}

absl::Status Dispatcher::Accept(const std::shared_ptr<Request>& request, Refusal refusal,
                                Decisions& decisions) {
  const Work& work = request->work;
  const Account& account = work.caller.account;
  const Clock::time_point now = options_.now();
  if (killers_.Contains(work, now)) return KillsWorkers();
  const absl::StatusOr<Route> route = FindRoute(pool_, work, request->footprint);
  // The later states of a batch have been promised a worker.
  if (refusal != Refusal::kNever || !absl::IsUnavailable(route.status()))
    CANVASS_RETURN_IF_ERROR(route.status());
  const Shape& whole = request->footprint.plain.shape;
  static_cast<AdmissionQueue::Claim&>(*request) = {
      account.id, account.weight, (route.ok() ? route->offer.shape : whole).computed_tokens(),
      work.background};
  request->not_before = rates_.NextStart(account, now);

  const AdmissionQueue::Ahead ahead = queues_[work.model.name()].AheadOf(*request);
  const double room_ms = ahead.waiting_tokens / TokensPerMs(pool_, work.model);
  const double most_ms = 1000 * options_.queue.max_wait_seconds;
  if (refusal != Refusal::kNever) {
    const Worker::Offer& offer = route->offer;
    const double pass_ms = std::min(offer.wait_ms, offer.pass_ms);
    const double wait_ms = std::max(pass_ms, ahead.admitted_share * offer.wait_ms) + room_ms;
    const double slack_ms =
        Milliseconds(work.caller.deadline - now) - offer.choice.chosen().predicted_ms;
    const double rate_ms = Milliseconds(request->not_before - now);
    request->retry_after_ms = std::min(10'000.0, std::max(wait_ms / 4, pass_ms));
    if (rate_ms > 0 && rate_ms > std::min(most_ms, slack_ms)) {
      return Overloaded(
          "rate",
          absl::StrCat("this key's rate is ", account.tokens_per_minute, " tokens a minute"),
          rate_ms);
    }
    // Running work that only the queue makes late would take time from work that can be answered.
    // Later arrivals fill up its last pass.
    if (slack_ms > 0 && 1.2 * wait_ms + pass_ms > slack_ms) {
      return Overloaded("deadline",
                        absl::StrCat("the ", std::llround(wait_ms),
                                     " ms of work ahead leave too little of the deadline"),
                        request->retry_after_ms);
    }
  }

  request->number = ++requests_;
  held_[request->number] = request;
  Resume(request, decisions);
  if (request->queued) Promote(work.model, decisions);
  if (request->queued && !request->admitted && refusal != Refusal::kNever && room_ms >= most_ms) {
    Withdraw(*request);
    held_.erase(request->number);
    return QueueFull(*request);
  }
  if (!request->admitted && refusal == Refusal::kAnyTime)
    request->waits_until = request->not_before + FromSeconds(options_.queue.max_wait_seconds);
  rates_.Spend(account, whole.computed_tokens(), now);
  return absl::OkStatus();
}

absl::Status Dispatcher::QueueFull(const Request& request) const {
  const AdmissionQueue::Depth depth = queues_.at(request.work.model.name()).depth();
  const int places =
      (options_.queue.max_requests + (request.background ? 1 : 0)) / (request.background ? 2 : 1);
  return Overloaded(depth.requests >= places ? "requests" : "tokens",
                    absl::StrCat(depth.requests, " requests of ", depth.tokens,
                                 " tokens are queued, and this one's turn is too far off"),
                    request.retry_after_ms);
}

void Dispatcher::Promote(const ServedModel& model, Decisions& decisions) {
  const QueueLimits limits{QueueLimitTokens(model), options_.queue.max_requests};
  AdmissionQueue& queue = queues_[model.name()];
  while (AdmissionQueue::Claim* claim = queue.AdmitNext(limits)) {
    const std::shared_ptr<Request> request = held_.at(static_cast<Request*>(claim)->number);
    request->waits_until = options_.now() + options_.patience;
    Resume(request, decisions);
  }
}

void Dispatcher::Withdraw(Request& request) {
  request.booking.hold.reset();
  if (std::exchange(request.queued, false)) queues_[request.work.model.name()].Remove(request);
}

std::optional<absl::Status> Dispatcher::Advance(Request& request, Clock::time_point now) {
  const Work& work = request.work;
  CANVASS_RETURN_IF_ERROR(work.caller.Waiting(now));
  if (now < request.not_before) return std::nullopt;
  if (!std::exchange(request.queued, true)) {
    queues_[work.model.name()].Add(request);
    return std::nullopt;
  }
  if (!request.admitted)
    return now < request.waits_until ? std::nullopt : std::optional(QueueFull(request));

  if (request.lost) {
    const Worker::State checked = request.booking.worker->state();
    if (checked.status.ok() && checked.checks == request.lost->checks) return std::nullopt;
    request.suspicion.Weigh(request.sent, *std::exchange(request.lost, std::nullopt), checked);
    request.booking.hold.reset();
  }
  if (request.suspicion.guilty()) {
    killers_.Add(work, now);
    return KillsWorkers();
  }
  if (request.attempts == options_.max_attempts) {
    return absl::AbortedError(
        absl::StrCat("a worker died or stalled on each of ", request.attempts, " attempts"));
  }
  const bool confined = request.suspicion.suspect() && now < request.waits_until;
  if (request.suspicion.suspect() && suspect_is_running_) {
    request.waits_until = now + options_.patience;
    return std::nullopt;
  }
  absl::StatusOr<Route> route =
      FindRoute(pool_, work, request.footprint,
                confined ? std::string_view(request.booking.worker->address()) : "");
  if (absl::IsUnavailable(route.status()) && now < request.waits_until) return std::nullopt;
  CANVASS_RETURN_IF_ERROR(route.status());
  request.booking = route->worker->Book(work, request.footprint, std::move(route->offer));
  suspect_is_running_ = suspect_is_running_ || request.suspicion.suspect();
  return absl::OkStatus();
}

void Dispatcher::Resume(const std::shared_ptr<Request>& request, Decisions& decisions) {
  const std::optional<absl::Status> status = Advance(*request, options_.now());
  if (!status) return;
  if (!status->ok()) Withdraw(*request);
  decisions.emplace_back(request, *status);
  held_.erase(request->number);
}

void Dispatcher::Review() {
  Decisions decisions;
  {
    const std::scoped_lock lock(mutex_);
    std::map<std::string_view, const ServedModel*> models;
    for (auto next = held_.begin(); next != held_.end();) {
      const std::shared_ptr<Request> request = (next++)->second;
      models[request->work.model.name()] = &request->work.model;
      Resume(request, decisions);
    }
    for (const auto& [name, model] : models) Promote(*model, decisions);
  }
  Carry(decisions);
}

void Dispatcher::Carry(const Decisions& decisions) {
  for (const auto& [request, status] : decisions) {
    if (!status.ok()) {
      std::exchange(request->done, nullptr)(status);
      continue;
    }
    if (++request->attempts > 1) options_.on_retry(request->work);
    const std::shared_ptr<Worker> worker =
        request->booking.worker;  // It may be rebooked meanwhile.
    request->sent = worker->state();
    worker->Run(request->work, request->booking.offer, request->attempts,
                [this, request](absl::StatusOr<wire::Timings> timings) {
                  EndAttempt(request, std::move(timings));
                });
  }
}

void Dispatcher::EndAttempt(const std::shared_ptr<Request>& request,
                            absl::StatusOr<wire::Timings> timings) {
  const bool lost = absl::IsUnavailable(timings.status());
  const bool suspect = request->suspicion.suspect();
  Decisions decisions;
  {
    const std::scoped_lock lock(mutex_);
    if (suspect) suspect_is_running_ = false;
    if (lost) {
      request->lost = request->booking.worker->state();
      request->waits_until = options_.now() + options_.patience;
      held_[request->number] = request;
      Resume(request, decisions);
    } else {
      Withdraw(*request);
    }
    Promote(request->work.model, decisions);
  }
  Carry(decisions);
  if (suspect) Review();
  if (lost) return;
  const Done done = std::exchange(request->done, nullptr);
  if (!timings.ok()) return done(timings.status());
  done(Outcome{*std::move(timings), request->booking.worker->address(),
               request->booking.offer.choice, request->attempts});
}

}  // namespace canvass
