#include "worker/engine.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/status.h"
#include "common/time.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

// A job that arrives waits for the pass in progress. So for this many passes after a short job,
// long and background jobs fill only a part of a pass.
constexpr int kWaryPasses = 32;
constexpr int kWaryDivisor = 4;

// Each this many tokens of context shrink a chunk, so that late ones take no longer than the first.
constexpr int kContextStep = 2048;
// No chunk is below this part of a pass, or reading the weights would be most of its time.
constexpr int kMaxChunkDivisor = 32;

}  // namespace

struct Engine::Active {
  Job job;
  const Planner* planner;
  int depth;
  int tokens_left;  // Going by the cache as it was on arrival.
  bool is_long;
  std::optional<TreeWalk> walk;  // Set once the job has started.
  Clock::time_point start;
  double own_ms = 0;

  absl::StatusOr<JobResult> Result() const {
    if (!std::ranges::all_of(walk->logits(), [](float logit) { return std::isfinite(logit); })) {
      return absl::InternalError("the model gave a logit that is not finite; check its weights");
    }
    return JobResult{.logits = walk->logits(),
                     .cached_tokens = walk->cached_tokens(),
                     .queue_ms = Milliseconds(start - job.arrival),
                     .compute_ms = Milliseconds(Clock::now() - start),
                     .own_ms = own_ms};
  }
};

// A pass as it is being planned.
struct Engine::Draft {
  Pass pass;
  // Each job in it, with its tokens weighted by the context that they attend to.
  std::vector<std::pair<Active*, double>> parts;
  double work = 0;
  int tokens = 0;
};

Engine::Engine(Model& model, int pass_tokens)
    : model_(model),
      limits_(model.limits()),
      pass_tokens_(pass_tokens),
      cache_(limits_.num_pages, limits_.num_snapshots) {}

Engine::~Engine() {
  for (Active& active : jobs_) active.job.finish(absl::UnavailableError("the worker is stopping"));
}

bool Engine::idle() const { return jobs_.empty(); }

int64_t Engine::PromisedPages() const {
  int64_t pages = 0;
  for (const Active& active : jobs_) pages += active.walk ? active.depth : 0;
  return pages;
}

double Engine::cache_promised() const {
  return static_cast<double>(PromisedPages()) / limits_.num_pages;
}

void Engine::Submit(Job job) {
  const Planner* planner = FindPlanner(job.strategy);
  if (planner == nullptr) return job.finish(Invalid("unknown strategy \"", job.strategy, "\""));
  if (const absl::Status valid = job.tree.Validate(limits_.vocab_size); !valid.ok()) {
    return job.finish(valid);
  }
  const int depth = job.tree.Depth();
  if (depth > max_tokens()) {
    return job.finish(Invalid("a prompt has ", depth, " tokens; the limit is ", max_tokens()));
  }
  const int tokens = job.tree.NumTokens() - cache_.Peek(job.scope, job.tree.nodes[0].tokens);
  jobs_.push_back({.job = std::move(job),
                   .planner = planner,
                   .depth = depth,
                   .tokens_left = tokens,
                   .is_long = tokens > pass_tokens_});
}

// A job starts only if the cache can hold its longest prompt beside those of the jobs that have
// started, so that none waits for pages for ever. Nor may it take pages that the oldest waits for.
// Likewise each started job may hold a snapshot, and one slot must be left for the next to be
// saved.
bool Engine::CanStart(const Active& active) const {
  const Active& oldest = *std::ranges::find_if(
      jobs_, [&](const Active& other) { return other.job.background == active.job.background; });
  const bool reserving = &oldest != &active && !oldest.walk;
  if (limits_.num_snapshots > 0) {
    const auto started =
        std::ranges::count_if(jobs_, [](const Active& other) { return other.walk.has_value(); });
    if (started + (reserving ? 2 : 1) >= limits_.num_snapshots) return false;
  }
  return PromisedPages() + (reserving ? oldest.depth : 0) + active.depth <= limits_.num_pages;
}

void Engine::Add(Draft& draft, Active& active, int max_tokens) {
  if (max_tokens <= 0) return;
  if (!active.walk) {
    if (!CanStart(active)) return;
    active.walk.emplace(active.job.tree, cache_, active.job.scope, limits_.snapshot_interval);
    active.start = Clock::now();
  }
  const int tokens = active.planner->Plan(*active.walk, draft.pass, max_tokens);
  active.tokens_left -= tokens;
  draft.tokens += tokens;
  const double work = tokens * (1 + 1.0 * active.walk->context_tokens() / kContextStep);
  draft.work += work;
  draft.parts.emplace_back(&active, work);
}

int Engine::ChunkTokens(const Active& active) const {
  const int context = active.walk ? active.walk->context_tokens()
                                  : active.job.tree.NumTokens() - active.tokens_left;
  const int divisor = (1 + context / kContextStep) * (wary_passes_ > 0 ? kWaryDivisor : 1);
  return std::max(1, pass_tokens_ / std::min(divisor, kMaxChunkDivisor));
}

void Engine::Fill(Draft& draft, bool background) {
  std::vector<Active*> short_jobs;
  std::vector<Active*> long_jobs;
  for (Active& active : jobs_) {
    if (active.job.background != background) continue;
    (active.is_long ? long_jobs : short_jobs).push_back(&active);
  }
  if (!background && !short_jobs.empty()) wary_passes_ = kWaryPasses;
  // The oldest and the nearest to its end take turns.
  if (!oldest_first_) std::ranges::stable_sort(long_jobs, {}, &Active::tokens_left);

  const bool yielding = background && wary_passes_ > 0;
  const int room = yielding ? std::max(1, pass_tokens_ / kWaryDivisor) : pass_tokens_;
  for (Active* active : long_jobs) {
    const int chunk = ChunkTokens(*active);
    Add(draft, *active, std::min(chunk, short_jobs.empty() ? room : (room + 1) / 2) - draft.tokens);
  }
  for (Active* active : short_jobs) Add(draft, *active, room - draft.tokens);
}

void Engine::FailStarted(const absl::Status& status) {
  jobs_.remove_if([&](Active& active) {
    if (active.walk) active.job.finish(status);
    return active.walk.has_value();
  });
}

PassReport Engine::Step() {
  jobs_.remove_if([](Active& active) {
    if (!active.job.cancelled || !active.job.cancelled()) return false;
    active.job.finish(absl::CancelledError("the request was cancelled"));
    return true;
  });

  const Clock::time_point start = Clock::now();
  oldest_first_ = !oldest_first_;
  wary_passes_ = std::max(0, wary_passes_ - 1);
  Draft draft;
  Fill(draft, /*background=*/false);
  if (draft.parts.empty()) Fill(draft, /*background=*/true);

  const absl::StatusOr<PassOutput> output =
      draft.pass.segments.empty() ? PassOutput() : model_.Run(draft.pass);
  const PassReport report{.tokens = draft.tokens,
                          .jobs = static_cast<int>(draft.parts.size()),
                          .ms = Milliseconds(Clock::now() - start)};
  if (!output.ok()) {
    // The pages that the pass was to fill are now wrong, and a started job may have matched them.
    FailStarted(output.status());
    cache_.Clear();
    return report;
  }
  std::span<const std::vector<float>> unread = *output;
  for (const auto& [active, work] : draft.parts) {
    active->walk->Collect(unread);
    active->own_ms += report.ms * work / std::max(1.0, draft.work);
    if (active->job.progress && !active->walk->done()) active->job.progress(active->walk->logits());
  }
  jobs_.remove_if([](Active& active) {
    if (!active.walk || !active.walk->done()) return false;
    active.job.finish(active.Result());
    return true;
  });
  return report;
}

absl::StatusOr<JobResult> Engine::Run(TokenTree tree, std::string strategy) {
  absl::StatusOr<JobResult> result;
  Submit({.tree = std::move(tree),
          .strategy = std::move(strategy),
          .finish = [&](absl::StatusOr<JobResult> outcome) { result = std::move(outcome); }});
  while (!idle()) Step();
  return result;
}

}  // namespace canvass
