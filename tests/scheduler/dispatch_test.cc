#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <random>
#include <set>

#include "common/status.h"
#include "scheduler/dispatch/aliases.h"
#include "scheduler/dispatch/discovery.h"
#include "scheduler/dispatch/dispatcher.h"
#include "tests/support/costs.h"

namespace canvass {
namespace {

using namespace std::chrono_literals;

// A worker process as a test would have it. Its one logit is the state's first token.
struct Remote {
  enum Health { kUp, kDead, kFrozen, kDraining };

  std::atomic<Health> health = kUp;
  std::atomic<int> revision = 1;
  std::atomic<int> starts = 0;
  std::atomic<int> max_tokens = 1 << 20;
  std::atomic<int> others_tokens = 0;
  std::atomic<bool> holding = false;  // Whether it keeps its answers back.
  std::atomic<bool> poisoned = false;
  std::atomic<int> running = 0;
};

class FakeLink final : public WorkerLink {
 public:
  explicit FakeLink(Remote& remote) : remote_(remote) {}

  absl::StatusOr<Description> Describe(Extras extras, Clock::duration /*timeout*/) override {
    if (remote_.health == Remote::kDead) return absl::UnavailableError("refused");
    if (remote_.health == Remote::kFrozen) return absl::DeadlineExceededError("silent");
    const std::string revision = absl::StrCat(remote_.revision.load());
    return Description{
        .model = {.name = "m@" + revision,
                  .revision = revision,
                  .fingerprint = revision,
                  .max_tokens = remote_.max_tokens},
        .instance = absl::StrCat(revision, " ", remote_.starts.load()),
        .cache_tokens = 4096,
        .others_tokens = remote_.others_tokens,
        .draining = remote_.health == Remote::kDraining,
        .profile_json = extras.profile ? FormatProfile({.strategies = {PerToken("s", 1)}}) : ""};
  }

  absl::StatusOr<WorkerReply> Run(const Work& work, const Choice::Candidate& /*strategy*/,
                                  int /*booked_tokens*/,
                                  const std::function<bool()>& abandoned) override {
    if (remote_.health == Remote::kDraining || remote_.poisoned)
      return absl::UnavailableError("gone");
    ++remote_.running;
    while (remote_.health != Remote::kDead &&
           (remote_.holding || remote_.health == Remote::kFrozen) && !abandoned()) {
      std::this_thread::sleep_for(1ms);
    }
    --remote_.running;
    if (remote_.health == Remote::kDead) return absl::UnavailableError("reset");
    if (abandoned()) return absl::CancelledError("");
    return WorkerReply{.logits = {static_cast<float>(work.tree.nodes[0].tokens[0])}};
  }

 private:
  Remote& remote_;
};

void Eventually(const std::function<bool()>& condition) {
  for (const auto end = Clock::now() + 30s; !condition(); std::this_thread::sleep_for(1ms))
    ASSERT_LT(Clock::now(), end);
}

class DispatchTest : public testing::Test {
 protected:
  // A request for state number `number`, with what it refers to.
  struct Request {
    Request(const ServedModel& model, int number, int tokens)
        : tree{{{.tokens = std::vector<Token>(tokens, number)}, {0, {1, 2, 3, 4}, {5}}}},
          work{caller, model, tree, 1} {}

    Caller caller;
    TokenTree tree;
    Work work;
  };

  void SetUp() override {
    pool.SetAddresses({{"0"}, {"1"}});
    Eventually([&] { return Ready(0) && Ready(1); });
    model = pool.Find("").value();
  }

  WorkerPool::Options PoolOptions() {
    return {.connect =
                [this](const WorkerAddress& at) {
                  return std::make_unique<FakeLink>(remotes[std::stoi(at.address)]);
                },
            .make_prompters =
                [this](const WorkerLink::Description& /*model*/) {
                  ++prompters;
                  return nullptr;
                },
            .check_interval = 2ms};
  }

  bool Ready(int worker) { return pool.Workers()[worker]->state().status.ok(); }

  absl::StatusOr<Dispatcher::Outcome> Send(const Request& request) {
    CANVASS_ASSIGN_OR_RETURN(Dispatcher::Admitted admitted, dispatcher.Admit(request.work));
    return dispatcher.Run(request.work, std::move(admitted));
  }

  Dispatcher::Admitted Admit(int number, int tokens = 100) {
    return dispatcher.Admit(Request(*model, number, tokens).work).value();
  }

  static int WorkerOf(const Dispatcher::Admitted& admitted) {
    return std::stoi(admitted.booking.worker->address());
  }

  // Starts a request that its worker holds on to, and returns that worker.
  int Hold(const Request& request) {
    Dispatcher::Admitted admitted = dispatcher.Admit(request.work).value();
    const int worker = WorkerOf(admitted);
    remotes[worker].holding = true;
    held = std::async(std::launch::async, [&, admitted = std::move(admitted)]() mutable {
      return dispatcher.Run(request.work, std::move(admitted));
    });
    Eventually([&] { return remotes[worker].running == 1; });
    return worker;
  }

  std::array<Remote, 3> remotes;
  std::atomic<int> prompters = 0;
  WorkerPool pool{PoolOptions()};
  Dispatcher dispatcher{pool, {}};
  std::shared_ptr<const ServedModel> model;
  std::future<absl::StatusOr<Dispatcher::Outcome>> held;
};

TEST_F(DispatchTest, WorkersOfOneModelShareOneTokenizer) { EXPECT_EQ(prompters, 1); }

TEST_F(DispatchTest, AStateReturnsToItsWorkerAndStatesSpread) {
  std::array<int, 2> counts{};
  for (int state = 0; state < 30; ++state) {
    const int first = WorkerOf(Admit(state));
    ++counts[first];
    const Dispatcher::Admitted again = Admit(state);
    EXPECT_EQ(WorkerOf(again), first);
    EXPECT_EQ(again.booking.offer.shape.cached_tokens, 100);
  }
  EXPECT_GT(std::ranges::min(counts), 5);
}

TEST_F(DispatchTest, AnotherSchedulerPicksTheSameWorkerForAState) {
  WorkerPool other_pool(PoolOptions());
  other_pool.SetAddresses({{"1"}, {"0"}});
  Eventually([&] {
    return std::ranges::all_of(other_pool.Workers(),
                               [](const auto& worker) { return worker->state().status.ok(); });
  });
  Dispatcher other(other_pool, {});
  for (int state = 0; state < 20; ++state) {
    EXPECT_EQ(WorkerOf(other.Admit(Request(*model, state, 100).work).value()),
              WorkerOf(Admit(state)));
  }
}

TEST_F(DispatchTest, AShortQueueDoesNotOutweighTheCacheButALongOneDoes) {
  const Dispatcher::Admitted first = Admit(1);
  EXPECT_EQ(WorkerOf(Admit(1)), WorkerOf(first));
  remotes[WorkerOf(first)].others_tokens = 1000;
  Eventually([&] { return WorkerOf(Admit(1)) != WorkerOf(first); });
}

TEST_F(DispatchTest, AnotherScopeOrARestartFindsNothingCached) {
  const int worker = WorkerOf(Admit(1));
  Request other(*model, 1, 100);
  other.caller.scope = "other";
  EXPECT_EQ(dispatcher.Admit(other.work)->booking.offer.shape.cached_tokens, 0);
  ++remotes[worker].starts;
  Eventually([&] { return Admit(1).booking.offer.shape.cached_tokens == 0; });
}

TEST_F(DispatchTest, AWorkerWithASmallerCacheTakesWhatItCanHold) {
  remotes[0].max_tokens = 50;
  ++remotes[0].starts;
  Eventually([&] { return pool.Workers()[0]->state().model->max_tokens == 50 && Ready(0); });
  model = pool.Find("").value();
  EXPECT_EQ(model->max_tokens, 1 << 20);
  std::set<int> of_short_states;
  for (int state = 0; state < 20; ++state) {
    of_short_states.insert(WorkerOf(Admit(state, 40)));
    EXPECT_EQ(WorkerOf(Admit(state, 100)), 1);
  }
  EXPECT_EQ(of_short_states.size(), 2);
}

TEST_F(DispatchTest, WorkThatWouldMissItsDeadlineInTheQueueIsRefused) {
  Request request(*model, 1, 100);
  request.caller.deadline = Clock::now() + 60s;
  EXPECT_TRUE(dispatcher.Admit(request.work).ok());
  remotes[0].others_tokens = remotes[1].others_tokens = 100'000;
  Eventually([&] {
    return Detail(dispatcher.Admit(request.work).status(), kRefusalReason) == "deadline";
  });
}

TEST_F(DispatchTest, ALongStateDoesNotCountAgainstAShortRequestsDeadline) {
  remotes[1].health = Remote::kDead;
  Eventually([&] { return !Ready(1); });
  const Dispatcher::Admitted slow = Admit(1, 100'000);
  Request request(*model, 2, 100);
  request.caller.deadline = Clock::now() + 60s;
  EXPECT_TRUE(dispatcher.Admit(request.work).ok());
}

TEST_F(DispatchTest, ARequestOnADeadOrFrozenWorkerIsAnsweredByTheOther) {
  for (const Remote::Health fault : {Remote::kDead, Remote::kFrozen}) {
    const Request request(*model, 7, 100);
    const int worker = Hold(request);
    remotes[worker].health = fault;
    const Dispatcher::Outcome outcome = held.get().value();
    EXPECT_EQ(outcome.reply.logits, std::vector{7.0F});
    EXPECT_EQ(outcome.worker, absl::StrCat(1 - worker));
    EXPECT_EQ(outcome.attempts, 2);
    remotes[worker].holding = false;
    remotes[worker].health = Remote::kUp;
    Eventually([&] { return Ready(worker); });
  }
}

TEST_F(DispatchTest, ARetryWaitsForItsRevisionRatherThanTakeAnother) {
  const Request request(*model, 7, 100);
  const int worker = Hold(request);
  remotes[1 - worker].revision = 2;
  Eventually([&] { return pool.Find("m@2").ok(); });
  remotes[worker].health = Remote::kDead;
  EXPECT_EQ(held.wait_for(100ms), std::future_status::timeout);
  remotes[worker].holding = false;
  remotes[worker].health = Remote::kUp;
  EXPECT_EQ(held.get()->worker, absl::StrCat(worker));
}

TEST_F(DispatchTest, AWorkerThatDrainsOrLeavesTheListFinishesWhatItHas) {
  const Request request(*model, 7, 100);
  const int worker = Hold(request);
  remotes[worker].health = Remote::kDraining;
  Eventually([&] { return !Ready(worker); });
  EXPECT_NE(WorkerOf(Admit(7)), worker);
  for (int i = 0; i < 2; ++i) pool.SetAddresses({{"2"}});
  Eventually([&] { return Ready(0); });
  EXPECT_EQ(WorkerOf(Admit(7)), 2);
  remotes[worker].holding = false;
  EXPECT_EQ(held.get()->attempts, 1);
}

TEST_F(DispatchTest, ARequestBoundToARevisionWhoseLastWorkerLeavesIsStillAnswered) {
  remotes[1].revision = 2;
  Eventually([&] { return pool.Find("m@2").ok(); });
  const auto bound = pool.Find("m").value();
  const Request request(*bound, 7, 100);
  pool.SetAddresses({{"1"}});
  EXPECT_EQ(pool.Find("m").value()->revision, "2");
  EXPECT_EQ(Send(request).value().worker, "0");
}

TEST_F(DispatchTest, ANameGoesToTheRevisionWithTheMostWorkers) {
  remotes[1].revision = remotes[2].revision = 2;
  Eventually([&] { return pool.Find("m@2").ok(); });
  EXPECT_EQ(pool.Find("m").value()->revision, "1");
  pool.SetAddresses({{"0"}, {"1"}, {"2"}});
  Eventually([&] { return Ready(2); });
  EXPECT_EQ(pool.Find("m").value()->revision, "2");
  EXPECT_EQ(pool.Find("m@1").value()->revision, "1");
}

TEST_F(DispatchTest, ARequestThatKillsEveryWorkerIsGivenUp) {
  remotes[0].poisoned = remotes[1].poisoned = true;
  EXPECT_TRUE(absl::IsAborted(Send(Request(*model, 1, 100)).status()));
}

TEST_F(DispatchTest, ACallerWhoLeavesFreesTheQueueAndTheWorker) {
  std::atomic<bool> gone = false;
  Request request(*model, 7, 100);
  request.caller.gone = [&] { return gone.load(); };
  const int worker = Hold(request);
  EXPECT_EQ(dispatcher.QueueDepth(*model).tokens, 104);
  gone = true;
  EXPECT_TRUE(absl::IsCancelled(held.get().status()));
  EXPECT_EQ(dispatcher.QueueDepth(*model).tokens, 0);
  EXPECT_FALSE(pool.Workers()[worker]->busy());
  EXPECT_TRUE(Ready(worker));
}

TEST_F(DispatchTest, EveryAdmittedRequestGetsItsOwnAnswerWhileWorkersComeAndGo) {
  Dispatcher stubborn(pool, {.max_attempts = 1000});
  const Periodic chaos(1ms, [this, random = std::mt19937(1)]() mutable {
    remotes[1 + random() % 2].health = static_cast<Remote::Health>(random() % 4);
    remotes[1 + random() % 2].starts += 1;
    std::vector<WorkerAddress> listed = {{"0"}, {"1"}, {"2"}};
    listed.resize(1 + random() % 3);
    pool.SetAddresses(listed);
  });
  std::array<std::jthread, 6> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int state = 0; state < 300; ++state) {
        const Request request(*model, state, 40);
        const auto outcome = stubborn.Run(request.work, stubborn.Admit(request.work).value());
        ASSERT_TRUE(outcome.ok()) << outcome.status();
        ASSERT_EQ(outcome->reply.logits[0], state);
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
