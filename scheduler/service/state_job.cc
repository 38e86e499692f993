#include "scheduler/service/state_job.h"

#include <algorithm>
#include <numeric>

#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/multi.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

void WriteChoice(const Dispatcher::Outcome& outcome, v1::Trace& trace) {
  const auto level = [&](Consistency planned) {
    return ConsistencyNumber(outcome.timings.inexact() ? std::max(planned, Consistency::kIsolated)
                                                       : planned);
  };
  trace.set_strategy(StrategyOf(outcome.choice.chosen().strategy));
  trace.set_consistency(level(outcome.choice.chosen().consistency));
  trace.set_reason(outcome.choice.Explain());
  for (const Choice::Candidate& weighed : outcome.choice.candidates) {
    v1::Candidate& candidate = *trace.add_candidates();
    candidate.set_strategy(StrategyOf(weighed.strategy));
    candidate.set_consistency(level(weighed.consistency));
    candidate.set_predicted_ms(weighed.predicted_ms);
    candidate.set_error(weighed.error);
  }
}

std::vector<size_t> Indices(size_t count) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

void WriteTimings(const Dispatcher::Outcome& outcome, const Caller& caller, v1::Trace& trace) {
  trace.set_predicted_ms(outcome.choice.chosen().predicted_ms);
  trace.set_worker(outcome.worker);
  trace.set_cached_tokens(outcome.timings.cached_tokens());
  trace.set_queue_ms(outcome.timings.queue_ms());
  trace.set_compute_ms(outcome.timings.compute_ms());
  trace.set_attempts(outcome.attempts);
  trace.set_request_id(caller.request_id);
}

StateJob::StateJob(Dispatcher& dispatcher, SchedulerMetrics& metrics,
                   std::shared_ptr<const CheckedQuestions> asked, v1::AnswerResponse& response,
                   Emit emit)
    : dispatcher_(dispatcher),
      metrics_(metrics),
      asked_(std::move(asked)),
      response_(response),
      emit_(std::move(emit)),
      read_in_full_(Indices(asked_->questions.size())),
      work_{.caller = asked_->call->caller,
            .model = *asked_->model,
            .tree = prompt_.tokens.tree,
            .constraints = asked_->constraints,
            .background = asked_->options.priority() == v1::PRIORITY_BACKGROUND,
            .denoising = asked_->denoising,
            .stream = emit_ != nullptr,
            .on_output = std::bind_front(&StateJob::TakeReadouts, this)},
      answers_(asked_->questions.size()),
      probing_(*asked_, state_, answers_) {
  const std::span<const Question> questions = asked_->questions;
  for (size_t i = 0; i < questions.size(); i += GroupSize(questions.subspan(i)))
    undelivered_.push_back(i);
}

absl::Status StateJob::WritePrompt(const v1::Content& state) {
  CANVASS_ASSIGN_OR_RETURN(state_, asked_->Fit(state));
  CANVASS_RETURN_IF_ERROR(WriteQuestions(asked_->questions));
  input_tokens_ = work_.tree.NumTokens();
  return probing_.Start();
}

absl::Status StateJob::WriteQuestions(std::span<const Question> questions) {
  const ServedModel& model = *asked_->model;
  const Prompter& prompter = asked_->prompter;
  work_.questions = static_cast<int>(questions.size());
  unread_ = Indices(questions.size());
  // Ahead of a joint canvas, which reads the state once, a copy for each question is of no use.
  std::vector<Question> after_state;
  if (asked_->constraints.only_joint) after_state.assign(questions.begin(), questions.end());
  for (Question& question : after_state) question.layout = Layout::kStateFirst;
  CANVASS_ASSIGN_OR_RETURN(
      prompt_,
      prompter.Write(state_.text, after_state.empty() ? questions : after_state, asked_->limits()));
  work_.public_tokens = prompter.PublicTokens(prompt_.tokens.tree.nodes[0].tokens);
  if (asked_->constraints.consistency != Consistency::kJoint || !model.diffusion.denoises())
    return absl::OkStatus();
  const bool state_first = asked_->options.layout() == v1::LAYOUT_STATE_FIRST;
  joint_ = prompter.WriteJoint(state_.text, questions, state_first,
                               std::min(model.max_tokens(), asked_->max_request_tokens));
  if (joint_.ok()) {
    work_.joint_tree = &joint_->tokens.tree;
    work_.public_tokens =
        std::min(work_.public_tokens, prompter.PublicTokens(work_.joint_tree->nodes[0].tokens));
  }
  return asked_->constraints.only_joint ? joint_.status() : absl::OkStatus();
}

int64_t StateJob::bytes() const {
  return std::ssize(state_.text) + TreeMemory(work_.tree) + probing_.Bytes(work_.tree);
}

absl::Status StateJob::Send(Dispatcher::Refusal refusal, Then then) {
  then_ = std::move(then);
  return SubmitNext(refusal);
}

absl::Status StateJob::SubmitNext(Dispatcher::Refusal refusal) {
  return probing_.next() == nullptr ? Submit(work_, refusal, &StateJob::AfterReading)
                                    : Submit(*probing_.next(), refusal, &StateJob::AfterProbe);
}

absl::Status StateJob::Submit(const Work& work, Dispatcher::Refusal refusal,
                              absl::Status (StateJob::*step)(const Dispatcher::Outcome&)) {
  return dispatcher_.Submit(work, refusal, [self = shared_from_this(), step](auto outcome) mutable {
    Call& call = *self->asked_->call;
    call.Post([self = std::move(self), step, outcome = std::move(outcome)] {
      return outcome.ok() ? std::invoke(step, self, *outcome) : self->then_(outcome.status());
    });
  });
}

absl::Status StateJob::Escalate() {
  std::erase_if(read_in_full_, [&](size_t i) { return answers_[i].has_value(); });
  if (!read_in_full_.empty() && read_in_full_.size() < answers_.size()) {
    std::vector<Question> escalated;
    escalated.reserve(read_in_full_.size());
    for (const size_t i : read_in_full_) escalated.push_back(asked_->questions[i]);
    CANVASS_RETURN_IF_ERROR(WriteQuestions(escalated));
  }
  probing_.Follow(prompt_.tokens.tree, work_);
  return absl::OkStatus();
}

absl::Status StateJob::AfterProbe(const Dispatcher::Outcome& outcome) {
  absl::Status status = probing_.Advance(outcome, response_);
  if (status.ok() && probing_.next() == nullptr) status = Escalate();
  if (!status.ok()) return then_(status);
  if (read_in_full_.empty()) return then_(Finish(outcome));
  EmitReady();
  // The request has been admitted, so the rest of it waits for room.
  status = SubmitNext(Dispatcher::Refusal::kNever);
  return status.ok() ? status : then_(status);
}

void StateJob::TakeReadouts(const wire::RunResponse& reply, const Attempt& attempt) {
  if (std::exchange(attempt_, attempt).number != attempt.number)
    estimator_.emplace(attempt.joint ? *joint_ : prompt_);
  estimator_->AddLogits(reply.score().logits(), reply.score().draws());
  for (const wire::ExtraValues& extra : reply.score().extras())
    estimator_->AddExtra(extra.values());
  if (reply.has_timings() || !emit_) return;
  AnswerReady().IgnoreError();  // A fault comes up again at the end.
  EmitReady();
}

absl::Status StateJob::AnswerReady() {
  absl::Status status;
  std::erase_if(unread_, [&](size_t reading) {
    if (!estimator_ || !estimator_->Ready(reading)) return false;
    const Estimate estimate = estimator_->Of(reading);
    const size_t i = read_in_full_[reading];
    absl::StatusOr<v1::Answer> answer =
        asked_->calibrator.Answer(i, asked_->questions[i], estimate, state_.blank);
    status.Update(answer.status());
    if (!answer.ok()) return false;
    if (estimate.disagreement) answer->set_disagreement(*estimate.disagreement);
    if (estimate.label_mass) answer->set_label_mass(*estimate.label_mass);
    answers_[i] = *std::move(answer);
    return true;
  });
  return status;
}

void StateJob::Deliver(v1::AnswerResponse& response) {
  response.set_model(asked_->model->name());
  response.set_revision(asked_->model->id().revision());
  if (const Calibration* set = asked_->calibrator.set()) {
    response.set_set(set->name);
    response.set_set_digest(set->digest);
  }
  std::erase_if(undelivered_, [&](size_t first) {
    const auto questions = std::span(asked_->questions).subspan(first);
    const auto group = std::span(answers_).subspan(first, GroupSize(questions));
    if (!std::ranges::all_of(group, [](const auto& answer) { return answer.has_value(); }))
      return false;
    std::vector<v1::Answer> answers;
    for (std::optional<v1::Answer>& answer : group)
      metrics_.CountDecision(response, answers.emplace_back(*std::move(answer)).calibration());
    *response.add_answers() =
        questions[0].multi ? JoinLabels(questions, std::move(answers)) : std::move(answers[0]);
    return true;
  });
}

void StateJob::EmitReady() {
  if (!emit_) return;
  v1::AnswerResponse part;
  Deliver(part);
  if (!part.answers().empty()) emit_(part);
}

absl::Status StateJob::AfterReading(const Dispatcher::Outcome& outcome) {
  absl::Status status = AnswerReady();
  if (!unread_.empty())
    status.Update(absl::InternalError("worker " + outcome.worker + " sent too few logits"));
  return then_(status.ok() ? Finish(outcome) : status);
}

// Makes `outcome`, which is that of the last stage, stand for all.
void StateJob::CountProbe(Dispatcher::Outcome& outcome, v1::ProbeTrace& trace) const {
  Choice::Candidate all = outcome.choice.chosen();
  all.strategy = StrategyName(v1::STRATEGY_PROBE);
  const std::span probes = probing_.outcomes();
  for (const auto& earlier : probes.first(probes.size() - (read_in_full_.empty() ? 1 : 0))) {
    wire::Timings& timings = outcome.timings;
    timings.set_queue_ms(timings.queue_ms() + earlier.timings.queue_ms());
    timings.set_compute_ms(timings.compute_ms() + earlier.timings.compute_ms());
    timings.set_own_ms(timings.own_ms() + earlier.timings.own_ms());
    timings.set_inexact(timings.inexact() || earlier.timings.inexact());
    outcome.attempts += earlier.attempts - 1;
    all.predicted_ms += earlier.choice.chosen().predicted_ms;
  }
  const double tokens = probing_.Tokens(outcome.timings.resumed_tokens()) +
                        (read_in_full_.empty() ? 0 : work_.tree.NumTokens());
  outcome.choice = {.candidates = {all}, .reason = Choice::Reason::kProbe};
  trace.set_escalated(static_cast<int>(read_in_full_.size()));
  trace.set_probed(static_cast<int>(answers_.size()) - trace.escalated());
  trace.set_saved_tokens(input_tokens_ - tokens);
}

absl::Status StateJob::Finish(Dispatcher::Outcome outcome) {
  Deliver(response_);
  response_.mutable_usage()->set_input_tokens(attempt_.joint ? work_.joint_tree->NumTokens()
                                                             : input_tokens_);
  v1::Trace& trace = *response_.mutable_trace();
  if (asked_->calibrator.cascade() != nullptr) CountProbe(outcome, *trace.mutable_probe());
  WriteChoice(outcome, trace);
  WriteTimings(outcome, work_.caller, trace);
  trace.set_calibration(asked_->calibrator.note());
  work_.questions = static_cast<int>(answers_.size());
  metrics_.CountAnswer(work_, outcome, response_, Milliseconds(Clock::now() - start_));
  return absl::OkStatus();
}

}  // namespace canvass
