#include "scheduler/service/metrics.h"

#include <cmath>
#include <future>

#include "common/net/overload.h"

namespace canvass {
namespace {

const char* QuestionsBucket(int questions) {
  if (questions <= 1) return "1";
  if (questions <= 4) return "2-4";
  if (questions <= 16) return "5-16";
  return questions <= 64 ? "17-64" : "65+";
}

void SetCrossovers(const Profile& profile, prometheus::Labels labels, Gauges& gauges) {
  for (const Scenario& scenario : ScenariosFor(profile.strategies)) {
    labels["state"] = scenario.Name();
    const std::vector<Crossover> crossovers = Crossovers(profile.strategies, scenario);
    for (const StrategyCost& cost : profile.strategies) {
      labels["strategy"] = cost.name;
      const auto first = std::ranges::find(crossovers, cost.name, &Crossover::strategy);
      gauges.Add(labels).Set(first == crossovers.end() ? HUGE_VAL : first->questions);
    }
  }
}

const std::string& SetLabel(const v1::AnswerResponse& reply) {
  return reply.set().empty() ? reply.set_digest() : reply.set();
}

}  // namespace

SchedulerMetrics::SchedulerMetrics() {
  for (const char* reason : kRefusalReasons) refusals_.Add({{"reason", reason}});
}

void SchedulerMetrics::CountCall(const char* method, const Caller& caller,
                                 const absl::Status& status) {
  const std::string code = absl::StatusCodeToString(status.code());
  const std::string refused = Detail(status, kRefusalReason);
  calls_.Add({{"method", method}, {"code", code}}).Increment();
  caller_calls_.Add({{"caller", caller.account.name}, {"code", code}}).Increment();
  // A series must be there before its first refusal, for that to show as a rise.
  for (const char* reason : kRefusalReasons)
    caller_refusals_.Add({{"caller", caller.account.name}, {"reason", reason}})
        .Increment(reason == refused ? 1 : 0);
  if (!refused.empty()) refusals_.Add({{"reason", refused}}).Increment();
}

void SchedulerMetrics::CountTokens(const Caller& caller, int tokens, int cached_tokens) {
  caller_tokens_.Add({{"caller", caller.account.name}}).Increment(tokens);
  caller_cached_tokens_.Add({{"caller", caller.account.name}}).Increment(cached_tokens);
}

void SchedulerMetrics::CountDecision(const v1::AnswerResponse& reply,
                                     const v1::AnswerCalibration& said) {
  if (!said.near_miss().empty()) near_misses_.Increment();
  if (!said.has_abstain()) return;
  const std::string& set = SetLabel(reply);
  const std::string own = said.abstain() ? said.reason() : "answered";
  for (const char* outcome : {"answered", "unsure", "unfamiliar"})
    decisions_.Add({{"set", set}, {"outcome", outcome}}).Increment(outcome == own ? 1 : 0);
}

void SchedulerMetrics::CountRetry(const Work& work) {
  retries_.Add({{"model", work.model.name()}}).Increment();
}

void SchedulerMetrics::CountGeneration(const Work& work, const v1::GenerateResponse& reply,
                                       double total_ms) {
  prometheus::Labels labels = {{"model", work.model.name()}, {"mode", work.generating->mode}};
  CountTokens(work.caller, reply.usage().input_tokens() + reply.usage().output_tokens(),
              reply.trace().cached_tokens());
  generated_tokens_.Add(labels).Increment(reply.usage().output_tokens());
  evaluations_.Add(labels).Increment(reply.nfe());
  generation_seconds_.Add(labels, LatencyBuckets()).Observe(total_ms / 1000);
  if (!reply.has_speculation()) return;

  const v1::Speculation& counts = reply.speculation();
  labels.erase("mode");
  forced_tokens_.Add(labels).Increment(counts.forced());
  labels["drafter"] = counts.drafter();
  proposed_drafts_.Add(labels).Increment(counts.proposed());
  for (const auto& [outcome, tokens] : {std::pair{"accepted", counts.accepted()},
                                        {"refused_by_model", counts.refused_by_model()},
                                        {"refused_by_grammar", counts.refused_by_grammar()}}) {
    labels["outcome"] = outcome;
    drafts_.Add(labels).Increment(tokens);
  }
}

void SchedulerMetrics::CountAnswer(const Work& work, const Dispatcher::Outcome& outcome,
                                   const v1::AnswerResponse& response, double total_ms) {
  const wire::Timings& reply = outcome.timings;
  prometheus::Labels labels = {{"model", work.model.name()}};
  retries_.Add(labels);  // So that the first retry shows as a rise.
  questions_.Add(labels).Increment(work.questions);
  const int tokens = response.usage().input_tokens();
  CountTokens(work.caller, tokens, reply.cached_tokens());
  input_tokens_.Add(labels).Increment(tokens);
  cached_tokens_.Add(labels).Increment(reply.cached_tokens());

  if (const v1::ProbeTrace& probe = response.trace().probe(); response.trace().has_probe()) {
    const std::string& set = SetLabel(response);
    probe_questions_.Add({{"set", set}, {"outcome", "probed"}}).Increment(probe.probed());
    probe_questions_.Add({{"set", set}, {"outcome", "escalated"}}).Increment(probe.escalated());
    probe_tokens_.Add({{"set", set}, {"reading", "full"}}).Increment(tokens);
    probe_tokens_.Add({{"set", set}, {"reading", "spent"}})
        .Increment(tokens - probe.saved_tokens());
  }

  labels["strategy"] = outcome.choice.chosen().strategy;
  if (reply.own_ms() > 0.9 * reply.compute_ms()) {
    static const std::vector<double> kBuckets = {0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2};
    prediction_error_.Add(labels, kBuckets)
        .Observe(std::abs(outcome.choice.chosen().predicted_ms / reply.compute_ms() - 1));
  }
  labels["reason"] = outcome.choice.ReasonName();
  choices_.Add(labels).Increment();

  labels.erase("reason");
  labels["questions"] = QuestionsBucket(work.questions);
  total_seconds_.Add(labels, LatencyBuckets()).Observe(total_ms / 1000);
  queue_seconds_.Add(labels, LatencyBuckets()).Observe(reply.queue_ms() / 1000);
  compute_seconds_.Add(labels, LatencyBuckets()).Observe(reply.compute_ms() / 1000);
}

std::string SchedulerMetrics::Text(const WorkerPool& pool, const Dispatcher& dispatcher,
                                   const MemoryBudget& budget, bool ready, bool relay) const {
  // Made anew each time, so that a worker that has gone leaves no series behind.
  MetricSet now;
  now.Gauge("ready", "Whether this scheduler reports ready.").Add({}).Set(ready ? 1 : 0);
  Gauges& up = now.Gauge("worker_up", "Whether a worker can take requests.");
  Gauges& crossovers =
      now.Gauge("crossover_questions", "The fewest questions at which a strategy is chosen.");
  Gauges& tokens = now.Gauge("queue_tokens", "Tokens admitted and not yet answered.");
  Gauges& requests = now.Gauge("queue_requests", "Requests admitted and not yet answered.");
  Gauges& waiting = now.Gauge("queue_waiting_requests", "Requests that wait to be admitted.");
  now.Gauge("request_memory_bytes", "The memory that calls in progress are counted for.")
      .Add({})
      .Set(static_cast<double>(budget.used()));
  now.Gauge("request_memory_limit_bytes", "The bound on that.")
      .Add({})
      .Set(static_cast<double>(budget.limit()));
  Gauges& limit = now.Gauge("queue_limit_tokens", "The bound on canvass_queue_tokens.");

  std::vector<std::future<absl::StatusOr<wire::DescribeResponse>>> relayed;
  for (const auto& worker : pool.Workers()) {
    const Worker::State state = worker->state();
    const prometheus::Labels labels = {{"model", state.model ? state.model->name() : ""},
                                       {"worker", WorkerLabel(worker->address())}};
    up.Add(labels).Set(state.status.ok() ? 1 : 0);
    if (state.model == nullptr) continue;
    const AdmissionQueue::Depth depth = dispatcher.QueueDepth(*state.model);
    tokens.Add({{"model", state.model->name()}}).Set(static_cast<double>(depth.tokens));
    requests.Add({{"model", state.model->name()}}).Set(depth.requests);
    waiting.Add({{"model", state.model->name()}}).Set(depth.waiting);
    if (!state.status.ok()) continue;
    SetCrossovers(worker->profile(), labels, crossovers);
    if (!relay) continue;
    relayed.push_back(std::async(std::launch::async, [worker] {
      wire::DescribeRequest request;
      request.set_with_metrics(true);
      return worker->link().Describe(request, std::chrono::seconds(1));
    }));
  }
  for (const auto& model : pool.Models())
    limit.Add({{"model", model->name()}})
        .Set(static_cast<double>(dispatcher.QueueLimitTokens(*model)));

  std::vector<std::string> texts = {set_.Text(), now.Text()};
  for (auto& reply : relayed) {
    if (const auto description = reply.get(); description.ok())
      texts.push_back(description->metrics());
  }
  return MergeMetrics(texts);
}

}  // namespace canvass
