#include "worker/engine.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/status.h"
#include "worker/strategies/strategies.h"

namespace canvass {
namespace {

using Clock = std::chrono::steady_clock;

double Milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

}  // namespace

struct Engine::Active {
  Job job;
  const Planner* planner;
  int depth;
  std::optional<TreeWalk> walk;  // Set once the job has started.
  Clock::time_point start;

  absl::StatusOr<JobResult> TakeResult() {
    JobResult result{.logits = walk->TakeLogits(),
                     .cached_tokens = walk->cached_tokens(),
                     .queue_ms = Milliseconds(start - job.arrival),
                     .compute_ms = Milliseconds(Clock::now() - start)};
    if (!std::ranges::all_of(result.logits, [](float logit) { return std::isfinite(logit); })) {
      return absl::InternalError("the model gave a logit that is not finite; check its weights");
    }
    return result;
  }
};

Engine::Engine(Model& model, int pass_tokens)
    : model_(model),
      limits_(model.limits()),
      pass_tokens_(pass_tokens),
      cache_(limits_.num_pages) {}

Engine::~Engine() { FinishAll(absl::UnavailableError("the worker is stopping")); }

bool Engine::idle() const { return jobs_.empty(); }

void Engine::FinishAll(const absl::Status& status) {
  for (Active& active : jobs_) active.job.finish(status);
  jobs_.clear();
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
  jobs_.push_back({.job = std::move(job), .planner = planner, .depth = depth});
}

void Engine::Step() {
  jobs_.remove_if([](Active& active) {
    if (!active.job.cancelled || !active.job.cancelled()) return false;
    active.job.finish(absl::CancelledError("the request was cancelled"));
    return true;
  });

  Pass pass;
  std::vector<TreeWalk*> walks;
  int room = pass_tokens_;
  int64_t promised_pages = 0;
  for (Active& active : jobs_) {
    // A job starts only if the cache can hold its longest prompt beside those of the jobs before
    // it, so that none can wait for pages for ever.
    promised_pages += active.depth;
    if (room == 0 || promised_pages > limits_.num_pages) break;
    if (!active.walk) {
      active.walk.emplace(active.job.tree, cache_);
      active.start = Clock::now();
    }
    room -= active.planner->plan(*active.walk, pass, room);
    walks.push_back(&*active.walk);
  }

  const absl::StatusOr<PassOutput> output = pass.segments.empty() ? PassOutput() : model_.Run(pass);
  if (!output.ok()) {
    // The pages that the pass was to fill are now wrong, and any job may be about to match them.
    FinishAll(output.status());
    cache_.Clear();
    return;
  }
  std::span<const std::vector<float>> unread = *output;
  for (TreeWalk* walk : walks) walk->Collect(unread);
  jobs_.remove_if([](Active& active) {
    if (!active.walk || !active.walk->done()) return false;
    active.job.finish(active.TakeResult());
    return true;
  });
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
