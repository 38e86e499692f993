#include "worker/engine/job_sequence.h"

#include <cmath>

#include "common/base/status.h"
#include "worker/engine/strategies/probed_pages.h"

namespace canvass {
namespace {

// The nodes from `first` on, under those of their ancestors that come before it. The ancestors have
// been read already, and are needed only as context.
Layout Remainder(const Layout& layout, int first) {
  std::vector<int> kept;
  for (int i = layout.nodes[first].parent; i >= 0; i = layout.nodes[i].parent)
    kept.insert(kept.begin(), i);
  for (int i = first; i < std::ssize(layout.nodes); ++i) kept.push_back(i);
  Layout rest{.depth = layout.depth, .ticket = layout.ticket};
  for (const int i : kept) {
    Layout::Node& node = rest.nodes.emplace_back(layout.nodes[i]);
    if (i < first) node.readouts.clear();
    if (i > 0)
      node.parent = static_cast<int>(std::ranges::lower_bound(kept, node.parent) - kept.begin());
  }
  return rest;
}

// The pages of a pass that stops early lack the later layers, so no deeper job may match them.
CacheScope ScopeAt(Depth depth, CacheScope scope) {
  const char* kept = depth.keeps_residual() ? " layers and the residual of " : " layers of ";
  if (depth.layers > 0) scope.name.insert(0, absl::StrCat(depth.layers, kept));
  return scope;
}

}  // namespace

JobSequence::JobSequence(Job job, PrefixCache& cache, const Model::Limits& limits, int pass_tokens)
    : job_(std::move(job)), cache_(cache), limits_(limits), pass_tokens_(pass_tokens) {
  if (absl::Status status = Guarded([&] { return Prepare(); }); !status.ok())
    Fail(std::move(status));
}

absl::Status JobSequence::Prepare() {
  const std::vector<Planner> planners = Planners(limits_.diffusion);
  const auto planner = std::ranges::find(planners, job_.strategy, &Planner::name);
  if (!job_.generation && planner == planners.end())
    return Invalid("unknown strategy \"", job_.strategy, "\"");
  CANVASS_RETURN_IF_ERROR(job_.tree.Validate(limits_.vocab_size));
  if (const int depth = job_.tree.Depth(); depth > limits_.max_tokens())
    return Invalid("a prompt has ", depth, " tokens; the limit is ", limits_.max_tokens());
  if (!job_.generation) planner_ = *planner;
  CANVASS_ASSIGN_OR_RETURN(task_, job_.generation
                                      ? StartGeneration(job_.tree.nodes[0].tokens, *job_.generation,
                                                        limits_, limits_.max_tokens())
                                      : planner_.Start(job_.tree, job_.denoising, limits_));

  const int probed_layers = layout().depth.probed_layers;
  probes_scope_ = ScopeAt({probed_layers, probed_layers}, job_.scope);
  job_.scope = ScopeAt(layout().depth, job_.scope);
  const Layout::Node& state = layout().nodes[0];
  if (!state.canvas)
    cached_on_arrival_ = cache_.Peek(job_.scope.name, job_.scope.Keys(state.tokens), state.block);
  BeginRound();
  if (tokens_left_ - cached_on_arrival_ > pass_tokens_) lane_ = Lane::kLongPrefill;
  return absl::OkStatus();
}

void JobSequence::BeginRound() {
  next_node_ = tokens_left_ = 0;
  std::vector<int> depths;
  for (const Layout::Node& node : layout().nodes) {
    const auto tokens = static_cast<int>(node.tokens.size());
    depths.push_back(tokens + (node.parent < 0 ? 0 : depths[node.parent]));
    tokens_left_ += tokens;
  }
  depth_ = std::min(std::ranges::max(depths), task_->depth());
}

SequenceState JobSequence::State() const {
  // It starts only if its whole round fits. After that it takes pages a pass at a time, unless a
  // block, which is never cut, could need more.
  const bool gradual = walk_ && !limits_.diffusion.denoises() && layout().nodes[0].block == 0;
  return {.lane = lane_,
          .account = job_.account,
          .weight = job_.weight,
          .background = job_.background,
          .running = walk_.has_value(),
          .pages = gradual ? std::min(depth_, walk_->context_tokens() + pass_tokens_) : depth_,
          .tokens_left = tokens_left_ - cached_on_arrival_,
          .context_tokens = walk_ ? walk_->context_tokens() : cached_on_arrival_,
          .depth = layout().depth,
          .passes_without_pages = passes_without_pages_};
}

int JobSequence::AddTo(Pass& pass, int max_tokens) {
  if (!walk_) walk_.emplace(layout(), cache_, job_.scope, limits_.snapshot_interval);
  if (!start_) start_ = Clock::now();
  return tokens_in_pass_ = planner_.Plan(*walk_, pass, max_tokens);
}

void JobSequence::Resume(Pass& pass) {
  if (pass.depth.resumes())
    resumed_in_pass_ = FindProbedPages(layout(), walk_->added(), probes_scope_, cache_, pass);
}

void JobSequence::Advance(std::span<const std::vector<float>>& output, double own_ms) {
  const std::span<const std::vector<float>> values = walk_->Collect(output);
  const absl::Status status = Guarded([&] { return Take(values, own_ms), absl::OkStatus(); });
  if (!status.ok()) Fail(status);
}

void JobSequence::Take(std::span<const std::vector<float>> values, double own_ms) {
  next_node_ = walk_->next_node();
  tokens_left_ -= tokens_in_pass_;
  resumed_tokens_ += resumed_in_pass_;
  own_ms_ += own_ms;
  for (const std::vector<float>& logits : values) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
      return Fail(
          absl::InternalError("the model gave a logit that is not finite; check its weights"));
  }
  task_->Spend(own_ms);
  task_->Take(values);
  if (walk_->done()) {
    if (!cached_tokens_) cached_tokens_ = std::max(0, tokens_left_);
    if (!task_->NextRound()) {
      outcome_ = task_->status();
      return;
    }
    if (task_->layout().extends_previous) {
      walk_->Continue(task_->layout());
    } else {
      walk_.emplace(task_->layout(), cache_, job_.scope, limits_.snapshot_interval);
    }
    remainder_.reset();
    BeginRound();
    if (job_.generation) lane_ = Lane::kDecode;
  }
  if (job_.progress) job_.progress(task_->output());
}

void JobSequence::Preempt() {
  walk_.reset();
  if (next_node_ > 0) remainder_ = Remainder(layout(), std::exchange(next_node_, 0));
}

bool JobSequence::FinishIfOver() {
  if (!outcome_ && job_.cancelled.stop_requested())
    Fail(absl::CancelledError("the request was cancelled"));
  if (!outcome_) return false;
  const absl::Status status = Guarded([&] {
    CANVASS_RETURN_IF_ERROR(*outcome_);
    job_.finish(JobResult{task_->output(), *cached_tokens_, Milliseconds(*start_ - job_.arrival),
                          Milliseconds(Clock::now() - *start_), own_ms_, resumed_tokens_});
    return absl::OkStatus();
  });
  if (!status.ok()) job_.finish(status);
  return true;
}

}  // namespace canvass
