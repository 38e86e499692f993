#include "worker/engine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>

#include "common/status.h"
#include "common/time.h"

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
  enum Lane { kLong, kGenerating, kShort, kNumLanes };

  Job job;
  Planner planner;
  std::unique_ptr<Task> task;
  int tokens_left = 0;  // Of its first round, going by the cache as it was on arrival.
  int cached_on_arrival = 0;
  Lane lane = kShort;
  std::optional<TreeWalk> walk;      // Of the present round. Set once the job has started.
  std::shared_ptr<void> bookmark;    // Of the round before, until this one has been in a pass.
  std::optional<int> cached_tokens;  // Set once the first round is over.
  Clock::time_point start;
  double own_ms = 0;
  std::optional<absl::Status> outcome;

  JobResult Result() const {
    return {task->output(), *cached_tokens, Milliseconds(start - job.arrival),
            Milliseconds(Clock::now() - start), own_ms};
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
      planners_(Planners(limits_.diffusion)),
      pass_tokens_(pass_tokens),
      cache_(limits_.num_pages, limits_.num_snapshots) {}

Engine::~Engine() {
  for (Active& active : jobs_) active.job.finish(absl::UnavailableError("the worker is stopping"));
}

bool Engine::idle() const { return jobs_.empty(); }

int64_t Engine::PromisedPages() const {
  int64_t pages = 0;
  for (const Active& active : jobs_) pages += active.walk ? active.task->depth() : 0;
  return pages;
}

double Engine::cache_promised() const {
  return static_cast<double>(PromisedPages()) / limits_.num_pages;
}

absl::Status Engine::Prepare(Active& active) const {
  const Job& job = active.job;
  const auto planner = std::ranges::find(planners_, job.strategy, &Planner::name);
  if (!job.generation && planner == planners_.end())
    return Invalid("unknown strategy \"", job.strategy, "\"");
  CANVASS_RETURN_IF_ERROR(job.tree.Validate(limits_.vocab_size));
  if (const int depth = job.tree.Depth(); depth > max_tokens())
    return Invalid("a prompt has ", depth, " tokens; the limit is ", max_tokens());
  if (!job.generation) active.planner = *planner;
  CANVASS_ASSIGN_OR_RETURN(
      active.task, job.generation ? StartGeneration(job.tree.nodes[0].tokens, *job.generation,
                                                    limits_, max_tokens())
                                  : planner->Start(job.tree, job.denoising, limits_));

  const std::vector<Layout::Node>& nodes = active.task->layout().nodes;
  // Its pages will lack the later layers, so no deeper job may match them.
  if (const int layers = active.task->layout().layers; layers > 0)
    active.job.scope = absl::StrCat(layers, " layers of ", job.scope);
  if (!nodes[0].canvas)
    active.cached_on_arrival = cache_.Peek(job.scope, nodes[0].tokens, nodes[0].block);
  active.tokens_left = -active.cached_on_arrival;
  for (const Layout::Node& node : nodes) active.tokens_left += static_cast<int>(node.tokens.size());
  if (active.tokens_left > pass_tokens_) active.lane = Active::kLong;
  return absl::OkStatus();
}

void Engine::Submit(Job job) {
  Active& active = jobs_.emplace_back(std::move(job));
  if (const absl::Status status = Prepare(active); !status.ok()) {
    active.job.finish(status);
    jobs_.pop_back();
  }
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
  return PromisedPages() + (reserving ? oldest.task->depth() : 0) + active.task->depth() <=
         limits_.num_pages;
}

void Engine::Add(Draft& draft, Active& active, int max_tokens) {
  if (max_tokens <= 0) return;
  if (!active.walk) {
    if (!CanStart(active)) return;
    active.walk.emplace(active.task->layout(), cache_, active.job.scope, limits_.snapshot_interval);
    active.start = Clock::now();
  }
  const int tokens = active.planner.Plan(*active.walk, draft.pass, max_tokens);
  active.tokens_left -= tokens;
  draft.tokens += tokens;
  const double work = tokens * (1 + 1.0 * active.walk->context_tokens() / kContextStep);
  draft.work += work;
  draft.parts.emplace_back(&active, work);
}

int Engine::ChunkTokens(const Active& active) const {
  const int context = active.walk ? active.walk->context_tokens() : active.cached_on_arrival;
  const int divisor = (1 + context / kContextStep) * (wary_passes_ > 0 ? kWaryDivisor : 1);
  return std::max(1, pass_tokens_ / std::min(divisor, kMaxChunkDivisor));
}

// Jobs that stop at different layers cannot share a pass, so they take turns of two passes.
int Engine::LayersInTurn(bool background) const {
  std::set<int> all;
  for (const Active& active : jobs_) {
    if (active.job.background == background) all.insert(active.task->layout().layers);
  }
  return all.empty() ? 0 : *std::next(all.begin(), steps_ / 2 % std::ssize(all));
}

void Engine::Fill(Draft& draft, bool background) {
  std::array<std::vector<Active*>, Active::kNumLanes> lanes;
  draft.pass.layers = LayersInTurn(background);
  for (Active& active : jobs_) {
    if (active.job.background == background && active.task->layout().layers == draft.pass.layers)
      lanes[active.lane].push_back(&active);
  }
  auto& [long_jobs, generations, short_jobs] = lanes;
  const bool only_long = generations.empty() && short_jobs.empty();
  if (!background && !only_long) wary_passes_ = kWaryPasses;
  // The oldest and the nearest to its end take turns.
  if (steps_ % 2 == 0) std::ranges::stable_sort(long_jobs, {}, &Active::tokens_left);

  const bool yielding = background && wary_passes_ > 0;
  const int room = yielding ? std::max(1, pass_tokens_ / kWaryDivisor) : pass_tokens_;
  for (Active* active : long_jobs) {
    const int chunk = ChunkTokens(*active);
    Add(draft, *active, std::min(chunk, only_long ? room : (room + 1) / 2) - draft.tokens);
  }
  // A block may have gone beyond its lane's share, which must not shut the later lanes out.
  const auto limit = [&] { return std::max(room, draft.tokens + room / 4); };
  int end = short_jobs.empty() ? limit() : (draft.tokens + limit() + 1) / 2;
  for (Active* active : generations) Add(draft, *active, end - draft.tokens);
  end = limit();
  for (Active* active : short_jobs) Add(draft, *active, end - draft.tokens);
}

// Gives a job the read-outs of its last pass, and begins its next round if this one is over.
void Engine::Advance(Active& active, std::span<const std::vector<float>> values) {
  for (const std::vector<float>& logits : values) {
    if (std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) continue;
    active.outcome =
        absl::InternalError("the model gave a logit that is not finite; check its weights");
    return;
  }
  active.task->Take(values);
  if (active.walk->done()) {
    if (!active.cached_tokens) active.cached_tokens = active.walk->cached_tokens();
    if (!active.task->NextRound()) {
      active.outcome = active.task->status();
      return;
    }
    active.bookmark = active.walk->Bookmark(active.job.tree.nodes[0].tokens.size());
    active.walk.emplace(active.task->layout(), cache_, active.job.scope, limits_.snapshot_interval);
    if (active.job.generation) active.lane = Active::kGenerating;
  }
  if (active.job.progress) active.job.progress(active.task->output());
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
  ++steps_;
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
  // Kept until all have their new ones, since one job may need the snapshot that another is past.
  std::vector<std::shared_ptr<void>> old_bookmarks;
  for (const auto& [active, work] : draft.parts) {
    const double ms = report.ms * work / std::max(1.0, draft.work);
    active->own_ms += ms;
    active->task->Spend(ms);
    old_bookmarks.push_back(std::move(active->bookmark));
    Advance(*active, active->walk->Collect(unread));
  }
  jobs_.remove_if([](Active& active) {
    if (!active.outcome) return false;
    if (active.outcome->ok()) {
      active.job.finish(active.Result());
    } else {
      active.job.finish(*active.outcome);
    }
    return true;
  });
  return report;
}

absl::StatusOr<JobResult> Engine::Run(TokenTree tree, std::string strategy,
                                      const Denoising& denoising) {
  absl::StatusOr<JobResult> result;
  Submit({.tree = std::move(tree),
          .strategy = std::move(strategy),
          .denoising = denoising,
          .finish = [&](absl::StatusOr<JobResult> outcome) { result = std::move(outcome); }});
  while (!idle()) Step();
  return result;
}

}  // namespace canvass
