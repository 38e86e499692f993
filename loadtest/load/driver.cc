#include "loadtest/load/driver.h"

#include <grpcpp/channel.h>

#include <atomic>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "canvass/v1/canvass.grpc.pb.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace canvass {
namespace {

class Driver {
 public:
  Driver(const LoadPlan& plan, const Workload& workload, Dialer dialer)
      : plan_(plan),
        workload_(workload),
        dialer_(std::move(dialer)),
        stub_(v1::Canvass::NewStub(dialer_.Connect(plan.server))) {}

  // Also connects, so that the first requests do not pay for that.
  absl::Status Check() {
    grpc::ClientContext context;
    Prepare(context, Clock::now() + std::chrono::seconds(10));
    v1::CountTokensResponse count;
    return Within(
        plan_.server,
        FromGrpc(stub_->CountTokens(&context, workload_.Make(0).request, &count), context));
  }

  std::vector<Shot> Run() {
    const Clock::time_point first = Clock::now();
    start_ = first + FromSeconds(plan_.warmup_seconds);
    end_ = start_ + FromSeconds(plan_.seconds);
    if (plan_.rate > 0) {
      SendOnSchedule(first);
    } else {
      std::vector<std::jthread> callers(plan_.concurrency);
      for (std::jthread& caller : callers) caller = std::jthread([this] { SendInTurn(); });
    }
    return std::move(shots_);
  }

  double seconds_run() const {
    return std::clamp(Milliseconds(Clock::now() - start_) / 1000, 1e-3, plan_.seconds);
  }

 private:
  struct Flight {
    size_t shape;
    Clock::time_point due;
    grpc::ClientContext context;
    v1::AnswerResponse response;
    grpc::Status status;
  };

  void Prepare(grpc::ClientContext& context, Clock::time_point due) const {
    dialer_.Sign(context);
    context.set_deadline(std::chrono::system_clock::now() +
                         (due + FromSeconds(plan_.timeout_seconds) - Clock::now()));
  }

  // Returns false if a stop signal comes first.
  static bool SleepUntil(Clock::time_point time) {
    const auto coarse = std::chrono::floor<std::chrono::milliseconds>(time - Clock::now());
    if (WaitForStop(std::max(std::chrono::milliseconds(0), coarse))) return false;
    std::this_thread::sleep_until(time);
    return true;
  }

  void SendOnSchedule(Clock::time_point due) {
    grpc::CompletionQueue queue;
    const std::jthread receiver([&] {
      void* tag = nullptr;
      for (bool ok = false; queue.Next(&tag, &ok);)
        Record(*std::unique_ptr<Flight>(static_cast<Flight*>(tag)));
    });
    std::mt19937_64 random(plan_.seed);
    std::exponential_distribution<double> gap(plan_.rate);
    for (; due < end_; due += FromSeconds(plan_.even ? 1 / plan_.rate : gap(random))) {
      const Workload::Item item = workload_.Make(next_++);
      if (!SleepUntil(due)) break;
      auto* flight = new Flight{item.shape, due};
      Prepare(flight->context, due);
      stub_->AsyncAnswer(&flight->context, item.request, &queue)
          ->Finish(&flight->response, &flight->status, flight);
    }
    SleepUntil(end_);
    queue.Shutdown();
  }

  void SendInTurn() {
    for (Clock::time_point next = Clock::now(); SleepUntil(std::min(next, end_)) && next < end_;) {
      const Workload::Item item = workload_.Make(next_++);
      Flight flight{item.shape, Clock::now()};
      Prepare(flight.context, flight.due);
      flight.status = stub_->Answer(&flight.context, item.request, &flight.response);
      const int hint_ms = Record(flight);
      next =
          Clock::now() + std::chrono::milliseconds(flight.status.ok() ? 0 : std::max(10, hint_ms));
    }
  }

  // Returns the server's retry hint.
  int Record(const Flight& flight) {
    const Clock::time_point now = Clock::now();
    const absl::Status status = FromGrpc(flight.status, flight.context);
    const v1::Trace& trace = flight.response.trace();
    const int hint_ms = RetryAfterMs(status);
    const std::scoped_lock lock(mutex_);
    shots_.push_back({.shape = flight.shape,
                      .end_seconds = Milliseconds(now - start_) / 1000,
                      .warmup = flight.due < start_,
                      .latency_ms = Milliseconds(now - flight.due),
                      .code = status.code(),
                      .refused = hint_ms > 0,
                      .strategy = trace.strategy(),
                      .input_tokens = flight.response.usage().input_tokens(),
                      .cached_tokens = trace.cached_tokens(),
                      .queue_ms = trace.queue_ms(),
                      .compute_ms = trace.compute_ms(),
                      .predicted_ms = trace.predicted_ms()});
    if (!status.ok() && hint_ms == 0 && reported_.insert(status.code()).second) {
      Log("first ", absl::StatusCodeToString(status.code()), ": ", status.message());
    }
    return hint_ms;
  }

  const LoadPlan& plan_;
  const Workload& workload_;
  const Dialer dialer_;
  const std::unique_ptr<v1::Canvass::Stub> stub_;
  Clock::time_point start_;
  Clock::time_point end_;
  std::atomic<uint64_t> next_ = 0;
  std::mutex mutex_;  // Guards the rest.
  std::vector<Shot> shots_;
  std::set<absl::StatusCode> reported_;
};

}  // namespace

absl::StatusOr<std::vector<Shot>> SendLoad(LoadPlan& plan, const Workload& workload) {
  CANVASS_ASSIGN_OR_RETURN(Dialer dialer, Dialer::Create(plan.connection));
  Driver driver(plan, workload, std::move(dialer));
  CANVASS_RETURN_IF_ERROR(driver.Check());
  std::vector<Shot> shots = driver.Run();
  plan.seconds = driver.seconds_run();
  return shots;
}

}  // namespace canvass
