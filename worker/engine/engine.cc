#include "worker/engine/engine.h"

#include <climits>

#include "common/base/status.h"

namespace canvass {

Engine::Engine(Model& model, int pass_tokens, ChunkCosts costs)
    : model_(model),
      limits_(model.limits()),
      pass_tokens_(pass_tokens),
      costs_(costs),
      cache_(limits_.num_pages, limits_.num_snapshots) {}

Engine::~Engine() {
  for (JobSequence& sequence : sequences_)
    sequence.Fail(absl::UnavailableError("the worker is stopping"));
  FinishThoseOver();
}

double Engine::cache_pinned() const {
  double pages = 0;
  for (const JobSequence& sequence : sequences_) {
    if (const SequenceState state = sequence.State(); state.running) pages += state.context_tokens;
  }
  return std::min(1.0, pages / limits_.num_pages);
}

void Engine::Submit(Job job) {
  if (sequences_.emplace_back(std::move(job), cache_, limits_, pass_tokens_).FinishIfOver())
    sequences_.pop_back();
}

void Engine::Schedule(Pass& pass, int pass_tokens, int& tokens, Members& members) {
  std::vector<JobSequence*> all;
  std::vector<SequenceState> states;
  for (JobSequence& sequence : sequences_) {
    all.push_back(&sequence);
    states.push_back(sequence.State());
    states.back().eligible = suspects_.empty() || suspects_.back().contains(&sequence);
  }
  if (!suspects_.empty()) suspects_.pop_back();
  // One snapshot slot stays free for the next that is saved.
  const BatchLimits limits{pass_tokens, limits_.num_pages,
                           limits_.num_snapshots > 0 ? limits_.num_snapshots - 1 : INT_MAX, costs_};
  shares_.Recall(states, pass_tokens);
  const BatchPlan plan = PlanBatch(states, limits, steps_, steps_ < interactive_until_);
  if (plan.interactive) interactive_until_ = steps_ + kInteractivePasses;
  for (const size_t i : plan.without_pages) {
    all[i]->Preempt();
    all[i]->CountPassWithoutPages();
  }

  pass.depth = plan.depth;
  std::vector<int> added(all.size());
  double work = 0;
  for (const auto [i, fill_to, at_least] : plan.turns) {
    const int room = std::max(fill_to - tokens, at_least);
    if (room <= 0) continue;
    double& share = members.emplace_back(all[i], 1).second;
    added[i] = all[i]->AddTo(pass, room);
    tokens += added[i];
    share = added[i] * (1 + 1.0 * all[i]->State().context_tokens / costs_.double_cost_context);
    work += share;
  }
  for (auto& [sequence, share] : members) {
    share /= std::max(1.0, work);
    sequence->Resume(pass);
  }
  shares_.Count(states, added, pass_tokens);
}

void Engine::Recover(const Pass& pass, int tokens, const Members& members,
                     const absl::Status& failure) {
  std::vector<JobSequence*> suspects;
  for (const auto& [sequence, share] : members) {
    sequence->Preempt();
    if (share > 0) suspects.push_back(sequence);
  }
  for (const Segment& segment : pass.segments) cache_.snapshots().DropSlot(segment.save);
  cache_.DiscardUnfilled();
  if (absl::IsResourceExhausted(failure) && tokens > 1) {
    for (JobSequence* sequence : suspects) sequence->LimitPasses(tokens / 2);
    return;
  }
  if (suspects.size() == 1) return suspects[0]->Fail(failure);
  const auto middle = suspects.begin() + std::ssize(suspects) / 2;
  suspects_.emplace_back(middle, suspects.end());
  suspects_.emplace_back(suspects.begin(), middle);
}

PassReport Engine::Step() {
  FinishThoseOver();
  const Clock::time_point start = Clock::now();
  ++steps_;
  Pass pass;
  PassReport report;
  int pass_tokens = pass_tokens_;
  for (const JobSequence& one : sequences_) pass_tokens = std::min(pass_tokens, one.pass_tokens());
  Members members;
  absl::StatusOr<PassOutput> output = PassOutput();
  const absl::Status thrown = Guarded([&] {
    Schedule(pass, pass_tokens, report.tokens, members);
    if (!pass.segments.empty()) output = model_.Run(pass);
    return absl::OkStatus();
  });
  if (!thrown.ok()) output = thrown;
  report.jobs = static_cast<int>(members.size());
  report.ms = Milliseconds(Clock::now() - start);
  if (output.ok()) {
    cache_.MarkFilled();
    std::span<const std::vector<float>> unread = *output;
    for (const auto& [sequence, share] : members) sequence->Advance(unread, share * report.ms);
  } else {
    report.out_of_memory = absl::IsResourceExhausted(output.status());
    Recover(pass, std::min(report.tokens, pass_tokens), members, output.status());
  }
  FinishThoseOver();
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
