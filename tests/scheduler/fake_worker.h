// A worker process as a test would have it, and a link to it.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "common/cost/profile.h"
#include "scheduler/dispatch/worker_link.h"
#include "tests/support/costs.h"

namespace canvass {

// It keeps each call until it is told to end them. Its one logit is the state's first token.
class FakeWorker {
 public:
  enum Health { kUp, kDead, kFrozen, kDraining };
  struct Call {
    wire::RunRequest request;
    std::function<void(const wire::RunResponse&)> on_reply;
    std::function<void(absl::Status)> on_end;
  };

  void Take(Call call) {
    if (health == kDead || health == kDraining) return call.on_end(absl::UnavailableError("gone"));
    const std::scoped_lock lock(mutex_);
    calls_.push_back(std::move(call));
  }

  bool Has(int state) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(
        calls_, [&](const Call& call) { return call.request.score().nodes(0).tokens(0) == state; });
  }

  // Ends the calls that it has, with their answers if `status` is OK. Returns how many there were.
  int End(const absl::Status& status = absl::OkStatus()) {
    std::list<Call> calls;
    {
      const std::scoped_lock lock(mutex_);
      calls.swap(calls_);
    }
    for (const Call& call : calls) {
      wire::RunResponse reply;
      const int first = call.request.score().nodes(0).tokens(0);
      reply.mutable_score()->add_logits(static_cast<float>(first));
      if (status.ok()) call.on_reply(reply);
      call.on_end(status);
    }
    return static_cast<int>(calls.size());
  }

  std::atomic<Health> health = kUp;
  std::atomic<int> revision = 1;
  std::atomic<int> starts = 0;
  std::atomic<int> max_tokens = 1 << 20;
  std::atomic<int> others_tokens = 0;

 private:
  std::mutex mutex_;
  std::list<Call> calls_;
};

class FakeLink final : public WorkerLink {
 public:
  explicit FakeLink(FakeWorker& worker) : worker_(worker) {}

  absl::StatusOr<wire::DescribeResponse> Describe(wire::DescribeRequest request,
                                                  Clock::duration /*timeout*/) override {
    if (worker_.health == FakeWorker::kDead) return absl::UnavailableError("refused");
    if (worker_.health == FakeWorker::kFrozen) return absl::DeadlineExceededError("silent");
    const std::string revision = absl::StrCat(worker_.revision.load());
    wire::DescribeResponse response;
    wire::ModelInfo& model = *response.mutable_model();
    model.mutable_id()->set_name("m@" + revision);
    model.mutable_id()->set_revision(revision);
    model.mutable_id()->set_fingerprint(revision);
    model.set_max_tokens(worker_.max_tokens);
    model.set_cache_tokens(4096);
    response.set_instance(absl::StrCat(revision, " ", worker_.starts.load()));
    response.set_others_tokens(worker_.others_tokens);
    response.set_draining(worker_.health == FakeWorker::kDraining);
    if (request.with_profile())
      *response.mutable_profile() = ToMessage({.strategies = {PerToken("s", 1)}});
    return response;
  }

  void Run(wire::RunRequest request, const Caller& /*caller*/,
           std::function<void(const wire::RunResponse&)> on_reply,
           std::function<void(absl::Status)> on_end) override {
    worker_.Take({std::move(request), std::move(on_reply), std::move(on_end)});
  }

  void CancelAll() override { worker_.End(absl::CancelledError("")); }

 private:
  FakeWorker& worker_;
};

}  // namespace canvass
