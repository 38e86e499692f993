#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <random>
#include <set>

#include "common/net/overload.h"
#include "scheduler/dispatch/aliases.h"
#include "scheduler/dispatch/discovery.h"
#include "scheduler/dispatch/dispatcher.h"
#include "tests/scheduler/fake_worker.h"

namespace canvass {
namespace {

using namespace std::chrono_literals;
using Refusal = Dispatcher::Refusal;

// Nothing happens here unless a test makes it: it checks the workers, ends calls and moves the
// clock.
class DispatchTest : public testing::Test {
 protected:
  // A request for state number `number`, with what it refers to and what came of it.
  struct Request {
    Request(const ServedModel& model, int number, int tokens)
        : tree{{{.tokens = std::vector<Token>(tokens, number)}, {0, {1, 2, 3, 4}, {5}}}},
          work{caller, model, tree, 1} {
      caller.cancelled = cancellation.get_token();
      work.on_output = [this](const wire::RunResponse& reply, const Attempt& /*attempt*/) {
        logit = reply.score().logits(0);
      };
    }

    std::stop_source cancellation;
    Caller caller;
    TokenTree tree;
    Work work;
    float logit = -1;
    absl::StatusOr<Dispatcher::Outcome> outcome = absl::UnknownError("it is in progress");

    bool waiting() const { return absl::IsUnknown(outcome.status()); }
  };

  void SetUp() override {
    List({{"0"}, {"1"}});
    model = pool.Find("").value();
  }

  void TearDown() override {
    for (Request& request : requests) request.cancellation.request_stop();
    pool.CheckAll();
    AnswerAll();
  }

  WorkerPool::Options PoolOptions() {
    return {.connect =
                [this](const WorkerAddress& at) {
                  return std::make_unique<FakeLink>(workers[std::stoi(at.address)]);
                },
            .make_prompters =
                [this](const wire::DescribeResponse& /*model*/) {
                  ++prompters;
                  return nullptr;
                },
            .check_interval = std::nullopt};
  }

  void List(const std::vector<WorkerAddress>& addresses) {
    pool.SetAddresses(addresses);
    pool.CheckAll();
  }

  void SetHealth(int worker, FakeWorker::Health health) {
    workers[worker].health = health;
    pool.CheckAll();
  }

  // Each worker that has been sent this state dies and starts again. Returns those that did.
  std::vector<int> KillThoseWith(int state) {
    std::vector<int> killed;
    for (int i = 0; i < std::ssize(workers); ++i) {
      if (workers[i].Has(state)) killed.push_back(i);
    }
    for (const int worker : killed) {
      workers[worker].health = FakeWorker::kDead;
      workers[worker].End(absl::UnavailableError("reset"));
      pool.CheckAll();
      ++workers[worker].starts;
      SetHealth(worker, FakeWorker::kUp);
    }
    return killed;
  }

  bool Ready(int worker) { return pool.Workers()[worker]->state().status.ok(); }

  Request& Make(int number, int tokens = 100) {
    return requests.emplace_back(*model, number, tokens);
  }

  static Request& Submit(Dispatcher& to, Request& request, Refusal refusal = Refusal::kAnyTime) {
    const absl::Status status = to.Submit(
        request.work, refusal, [&](auto outcome) { request.outcome = std::move(outcome); });
    if (!status.ok()) request.outcome = status;
    return request;
  }
  Request& Submit(Request& request) { return Submit(dispatcher, request); }

  void AnswerAll() {
    while (workers[0].End() + workers[1].End() + workers[2].End() > 0) continue;
  }

  Dispatcher::Outcome Ask(Request& request) {
    Submit(request);
    AnswerAll();
    return request.outcome.value();
  }

  int WorkerOf(int state, int tokens = 100) { return std::stoi(Ask(Make(state, tokens)).worker); }

  // Whether the scheduler expects less work than for a state that it has never seen.
  bool SeemsCached(Request& request) {
    const double ms = Ask(request).choice.chosen().predicted_ms;
    return ms <
           Ask(Make(1000 + static_cast<int>(requests.size()))).choice.chosen().predicted_ms / 2;
  }

  std::array<FakeWorker, 3> workers;
  std::list<Request> requests;
  int prompters = 0;
  Clock::time_point now = Clock::now();
  WorkerPool pool{PoolOptions()};
  Dispatcher dispatcher{pool, {.now = [this] { return now; }}};
  std::shared_ptr<const ServedModel> model;
};

TEST_F(DispatchTest, WorkersOfOneModelShareOneTokenizer) { EXPECT_EQ(prompters, 1); }

TEST_F(DispatchTest, AStateReturnsToItsWorkerAndStatesSpread) {
  std::array<int, 2> counts{};
  for (int state = 0; state < 30; ++state) {
    const int first = WorkerOf(state);
    ++counts[first];
    EXPECT_EQ(WorkerOf(state), first);
  }
  EXPECT_GT(std::ranges::min(counts), 5);
}

TEST_F(DispatchTest, AnotherSchedulerPicksTheSameWorkerForAState) {
  WorkerPool other_pool(PoolOptions());
  other_pool.SetAddresses({{"1"}, {"0"}});
  other_pool.CheckAll();
  Dispatcher other(other_pool, {});
  for (int state = 0; state < 20; ++state) {
    const Request& request = Submit(other, Make(state));
    const int worker = WorkerOf(state);
    EXPECT_EQ(request.outcome.value().worker, absl::StrCat(worker));
  }
}

TEST_F(DispatchTest, ALaterStageGoesToTheWorkerOfTheOneBefore) {
  for (int state = 0; state < 20; ++state) {
    Request& request = Make(state);
    request.work.home = state % 2 == 0 ? "0" : "1";
    EXPECT_EQ(Ask(request).worker, request.work.home);
  }
}

TEST_F(DispatchTest, AShortQueueDoesNotOutweighTheCacheButALongOneDoes) {
  const Request& first = Submit(Make(1));
  const int worker = WorkerOf(1);
  EXPECT_EQ(first.outcome.value().worker, absl::StrCat(worker));
  workers[worker].others_tokens = 1000;
  pool.CheckAll();
  EXPECT_NE(WorkerOf(1), worker);
}

TEST_F(DispatchTest, AnotherScopeOrARestartFindsNothingCached) {
  const int worker = WorkerOf(1);
  EXPECT_TRUE(SeemsCached(Make(1)));
  Request& other = Make(1);
  other.caller.account.scope = "other";
  EXPECT_FALSE(SeemsCached(other));
  ++workers[worker].starts;
  pool.CheckAll();
  EXPECT_FALSE(SeemsCached(Make(1)));
}

TEST_F(DispatchTest, AWorkerWithASmallerCacheTakesWhatItCanHold) {
  workers[0].max_tokens = 50;
  ++workers[0].starts;
  pool.CheckAll();
  model = pool.Find("").value();
  EXPECT_EQ(model->max_tokens(), 1 << 20);
  std::set<int> of_short_states;
  for (int state = 0; state < 20; ++state) {
    of_short_states.insert(WorkerOf(state, 40));
    EXPECT_EQ(WorkerOf(state, 100), 1);
  }
  EXPECT_EQ(of_short_states.size(), 2);
}

TEST_F(DispatchTest, WorkThatWouldMissItsDeadlineInTheQueueIsRefused) {
  Request& request = Make(1);
  request.caller.deadline = now + 60s;
  EXPECT_EQ(Ask(request).attempts, 1);
  workers[0].others_tokens = workers[1].others_tokens = 100'000;
  pool.CheckAll();
  EXPECT_EQ(Detail(Submit(request).outcome.status(), kRefusalReason), "deadline");
}

TEST_F(DispatchTest, ALongStateDoesNotCountAgainstAShortRequestsDeadline) {
  SetHealth(1, FakeWorker::kDead);
  Submit(Make(1, 100'000));
  Request& request = Make(2);
  request.caller.deadline = now + 60s;
  EXPECT_TRUE(Submit(request).waiting());
}

TEST_F(DispatchTest, ARequestOnADeadOrFrozenWorkerIsAnsweredByTheOther) {
  for (const FakeWorker::Health fault : {FakeWorker::kDead, FakeWorker::kFrozen}) {
    const int worker = WorkerOf(fault);
    const Request& request = Submit(Make(fault));
    SetHealth(worker, fault);
    AnswerAll();
    EXPECT_EQ(request.logit, static_cast<float>(fault));
    EXPECT_EQ(request.outcome.value().worker, absl::StrCat(1 - worker));
    EXPECT_EQ(request.outcome->attempts, 2);
    SetHealth(worker, FakeWorker::kUp);
    EXPECT_TRUE(Ready(worker));
  }
}

TEST_F(DispatchTest, ARetryWaitsForItsRevisionRatherThanTakeAnother) {
  const int worker = WorkerOf(7);
  const Request& request = Submit(Make(7));
  workers[1 - worker].revision = 2;
  pool.CheckAll();
  SetHealth(worker, FakeWorker::kDead);
  AnswerAll();
  EXPECT_TRUE(request.waiting());
  SetHealth(worker, FakeWorker::kUp);
  AnswerAll();
  EXPECT_EQ(request.outcome.value().worker, absl::StrCat(worker));
}

TEST_F(DispatchTest, ARetryWaitsAMinuteForAWorker) {
  const Request& request = Submit(Make(7));
  workers[0].health = FakeWorker::kDead;
  SetHealth(1, FakeWorker::kDead);
  now += 59s;
  pool.CheckAll();
  EXPECT_TRUE(request.waiting());
  now += 2s;
  pool.CheckAll();
  EXPECT_TRUE(absl::IsUnavailable(request.outcome.status()));
  EXPECT_EQ(dispatcher.QueueDepth(*model).requests, 0);
}

TEST_F(DispatchTest, AWorkerThatDrainsOrLeavesTheListFinishesWhatItHas) {
  const int worker = WorkerOf(7);
  const Request& held = Submit(Make(7));
  SetHealth(worker, FakeWorker::kDraining);
  const Request& later = Submit(Make(7));
  for (int i = 0; i < 2; ++i) List({{"2"}});
  EXPECT_EQ(WorkerOf(7), 2);
  EXPECT_EQ(later.outcome.value().worker, absl::StrCat(1 - worker));
  EXPECT_EQ(held.outcome.value().worker, absl::StrCat(worker));
  EXPECT_EQ(held.outcome->attempts, 1);
}

TEST_F(DispatchTest, ARequestBoundToARevisionWhoseLastWorkerLeavesIsStillAnswered) {
  workers[1].revision = 2;
  pool.CheckAll();
  model = pool.Find("m").value();
  List({{"1"}});
  EXPECT_EQ(pool.Find("m").value()->id().revision(), "2");
  EXPECT_EQ(WorkerOf(7), 0);
}

TEST_F(DispatchTest, ANameGoesToTheRevisionWithTheMostWorkers) {
  workers[1].revision = workers[2].revision = 2;
  pool.CheckAll();
  EXPECT_EQ(pool.Find("m").value()->id().revision(), "1");
  List({{"0"}, {"1"}, {"2"}});
  EXPECT_EQ(pool.Find("m").value()->id().revision(), "2");
  EXPECT_EQ(pool.Find("m@1").value()->id().revision(), "1");
}

TEST_F(DispatchTest, ARequestThatAloneKillsTwoWorkersIsGivenUpAndRemembered) {
  List({{"0"}, {"1"}, {"2"}});
  const Request& request = Submit(Make(1));
  int deaths = 0;
  while (!KillThoseWith(1).empty()) ++deaths;
  EXPECT_EQ(deaths, 2);
  EXPECT_TRUE(absl::IsAborted(request.outcome.status()));
  EXPECT_TRUE(absl::IsAborted(Submit(Make(1)).outcome.status()));
  EXPECT_EQ(Ask(Make(2)).attempts, 1);
  now += 6min;
  EXPECT_EQ(Ask(Make(1)).attempts, 1);
}

TEST_F(DispatchTest, AKillerInCompanyReachesTwoWorkersAndFailsNoOtherRequest) {
  List({{"0"}, {"1"}, {"2"}});
  const Request& killer = Submit(Make(1));
  std::set<int> killed;
  for (int round = 1; round < 100 && killer.waiting(); ++round) {
    for (int i = 0; i < 12; ++i) Submit(Make(100 * round + i));
    const std::vector<int> now_killed = KillThoseWith(1);
    killed.insert(now_killed.begin(), now_killed.end());
    for (FakeWorker& worker : workers) {
      if (!worker.Has(1)) worker.End();
    }
  }
  AnswerAll();
  EXPECT_TRUE(absl::IsAborted(killer.outcome.status()));
  EXPECT_LE(killed.size(), 2);
  for (const Request& request : requests) EXPECT_EQ(request.outcome.ok(), &request != &killer);
}

TEST_F(DispatchTest, ADroppedCallLeavesItsWorkerUpAndIsNotHeldAgainstIt) {
  const int worker = WorkerOf(1);
  const Request& request = Submit(Make(1));
  for (int drop = 0; drop < 5; ++drop) {
    ASSERT_EQ(workers[worker].End(absl::UnavailableError("reset")), 1);
    EXPECT_TRUE(Ready(worker));
    pool.CheckAll();
  }
  AnswerAll();
  EXPECT_EQ(request.outcome.value().attempts, 6);
}

TEST_F(DispatchTest, ABurstWaitsWhileThereIsTimeAndOnlyItsOwnAccountIsRefused) {
  std::array<const Request*, 100> burst{};
  for (int i = 0; i < 100; ++i) burst[i] = &Submit(Make(i, 996));
  // Each takes a second. Each of the two workers has 10 s of work admitted, and 30 s more may wait.
  EXPECT_NEAR(std::ranges::count_if(burst, &Request::waiting), 80, 2);
  EXPECT_EQ(Detail(burst.back()->outcome.status(), kRefusalReason), "tokens");
  EXPECT_GT(RetryAfterMs(burst.back()->outcome.status()), 0);

  Request& light = Make(1000);
  light.caller.account.id = "light";
  light.caller.deadline = now + 5s;
  Submit(light);
  EXPECT_TRUE(workers[0].Has(1000) || workers[1].Has(1000));
  AnswerAll();
  EXPECT_TRUE(burst[40]->outcome.ok());
}

TEST_F(DispatchTest, WorkThatHasWaitedTooLongIsRefusedUnlessItIsPartOfABatch) {
  for (int i = 0; i < 2; ++i) Submit(Make(i, 20'000));
  const Request& single = Submit(Make(2));
  const Request& batched = Submit(dispatcher, Make(3), Refusal::kOnlyAtOnce);
  now += 31s;
  pool.CheckAll();
  EXPECT_TRUE(absl::IsResourceExhausted(single.outcome.status()));
  AnswerAll();
  EXPECT_TRUE(batched.outcome.ok());
}

TEST_F(DispatchTest, AnAccountOverItsRateWaitsOrIsToldWhenToComeBack) {
  const auto submit = [&](int tokens) -> const Request& {
    Request& request = Make(tokens, tokens - 4);
    request.caller.account = {.id = "slow", .tokens_per_minute = 600};
    Submit(request);
    AnswerAll();
    return request;
  };
  EXPECT_TRUE(submit(700).outcome.ok());
  const Request& paced = submit(400);
  EXPECT_EQ(RetryAfterMs(submit(10).outcome.status()), 50'000);
  EXPECT_EQ(Ask(Make(1)).attempts, 1);
  for (const auto pause : {9s, 2s}) {
    EXPECT_TRUE(paced.waiting());
    now += pause;
    for (int i = 0; i < 2; ++i) pool.CheckAll();
    AnswerAll();
  }
  EXPECT_TRUE(paced.outcome.ok());
}

TEST_F(DispatchTest, ACallerWhoLeavesFreesTheQueueAndTheWorker) {
  Request& request = Submit(Make(7));
  EXPECT_EQ(dispatcher.QueueDepth(*model).tokens, 104);
  request.cancellation.request_stop();
  for (FakeWorker& worker : workers) worker.End(absl::CancelledError(""));
  EXPECT_TRUE(absl::IsCancelled(request.outcome.status()));
  EXPECT_EQ(dispatcher.QueueDepth(*model).tokens, 0);
  for (const int worker : {0, 1}) EXPECT_TRUE(Ready(worker) && !pool.Workers()[worker]->busy());
}

TEST_F(DispatchTest, EveryAdmittedRequestGetsItsOwnAnswerWhileWorkersComeAndGo) {
  WorkerPool::Options options = PoolOptions();
  options.check_interval = 2ms;
  WorkerPool live_pool(options);
  live_pool.SetAddresses({{"0"}});
  while (!live_pool.Readiness().ok()) std::this_thread::yield();
  Dispatcher stubborn(live_pool, {.max_attempts = 1000});
  const Periodic chaos(1ms, [&, random = std::mt19937(1)]() mutable {
    // None dies, since by chance that would convict some request.
    workers[1 + random() % 2].health =
        std::array{FakeWorker::kUp, FakeWorker::kFrozen, FakeWorker::kDraining}[random() % 3];
    std::vector<WorkerAddress> listed = {{"0"}, {"1"}, {"2"}};
    listed.resize(1 + random() % 3);
    live_pool.SetAddresses(listed);
    for (FakeWorker& worker : workers) {
      if (worker.health != FakeWorker::kFrozen) worker.End();
    }
  });
  std::array<std::jthread, 6> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int state = 0; state < 300; ++state) {
        Request request(*model, state, 40);
        const auto done = std::make_shared<std::promise<bool>>();
        const auto finish = [done](const auto& outcome) { done->set_value(outcome.ok()); };
        ASSERT_TRUE(stubborn.Submit(request.work, Refusal::kAnyTime, finish).ok());
        ASSERT_TRUE(done->get_future().get());
        ASSERT_EQ(request.logit, state);
      }
    });
  }
  for (std::jthread& caller : callers) caller.join();
  EXPECT_EQ(stubborn.QueueDepth(*model).requests, 0);
}

TEST(PrefixIndexTest, MatchesWholeBlocksAndForgetsTheOldestFromItsEnd) {
  std::vector<Token> tokens(100);
  std::iota(tokens.begin(), tokens.end(), 0);
  PrefixIndex index(160);
  index.Remember({"", tokens});
  EXPECT_EQ(index.CachedTokens({"", std::span(tokens).first(40)}), 32);
  index.Remember({"", std::span(tokens).last(80)});
  EXPECT_EQ(index.CachedTokens({"", tokens}), 80);
}

TEST(PrefixIndexTest, InASharedScopeAPredictionShowsOnlyCoarseBlocks) {
  std::vector<Token> tokens(200, 1);
  PrefixIndex index(1000);
  index.Remember({"", tokens, 16});
  for (int differs_at = 16; differs_at < 200; ++differs_at) {
    std::vector<Token> guess = tokens;
    guess[differs_at] = 2;
    EXPECT_EQ(index.CachedTokens({"", guess, 16}), 16 + (differs_at - 16) / 64 * 64);
  }
}

TEST(DiscoveryTest, FollowsANameAndRidesOutAFailedLookUp) {
  absl::StatusOr<std::vector<std::string>> answer = std::vector<std::string>{"a:1", "b:1"};
  Discovery discovery({"fixed:1"}, {"name:1"}, [&](const std::string& /*name*/) { return answer; });
  EXPECT_EQ(discovery.Look().size(), 3);
  answer = absl::UnknownError("the resolver is down");
  EXPECT_EQ(discovery.Look().size(), 3);
  answer = std::vector<std::string>{"c:1"};
  const std::vector<WorkerAddress> found = discovery.Look();
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[1].address, "c:1");
  EXPECT_EQ(found[1].host, "name");
}

TEST(AliasesTest, DefaultNamesFollowJevLatestUnlessTheyHaveAnEntry) {
  Aliases aliases;
  EXPECT_EQ(aliases.Resolve("jev-1.13.0"), "");
  ASSERT_TRUE(aliases.Replace(R"({"jev-latest": "m@2", "jev-1.13.0": "m@1"})").ok());
  EXPECT_FALSE(aliases.Replace(R"({"a": "b", "b": "m"})").ok());
  EXPECT_EQ(aliases.Resolve(""), "m@2");
  EXPECT_EQ(aliases.Resolve("jev-preview"), "m@2");
  EXPECT_EQ(aliases.Resolve("jev-1.13.0"), "m@1");
  EXPECT_EQ(aliases.Resolve("a"), "a");
}

}  // namespace
}  // namespace canvass
