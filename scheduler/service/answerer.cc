#include "scheduler/service/answerer.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

// The states of one batch that are in progress at once: this many, or fewer if they are large.
constexpr int kBatchWindow = 64;
constexpr int64_t kBatchWindowBytes = 16 << 20;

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
  }
}

void WriteError(const absl::Status& status, v1::StateResult& result) {
  result.mutable_error()->set_code(status.raw_code());
  result.mutable_error()->set_message(status.message());
}

void SetReading(const v1::Options& options, const ServedModel& model, const Prompter& prompter,
                std::vector<Question>& questions) {
  for (Question& question : questions) {
    question.layout = LayoutOr(options.layout(), DefaultLayout(model, prompter));
    question.rotations = options.rotations() > 0 ? options.rotations() : model.info.rotations();
    question.hidden_percent = options.hidden_depth_percent();
    question.label_mass = options.label_mass();
  }
}

absl::Status CheckBatchSize(int states, const std::vector<Question>& questions) {
  if (states == 0) return Invalid("the request has no states");
  if (states > kMaxBatchStates)
    return Invalid("the request has ", states, " states, and the limit is ", kMaxBatchStates);
  int64_t probabilities = 0;
  for (const Question& question : questions)
    probabilities += states * std::ssize(question.outcomes);
  if (probabilities <= kMaxBatchProbabilities) return absl::OkStatus();
  return Invalid("the reply would hold ", probabilities, " probabilities, and the limit is ",
                 kMaxBatchProbabilities, "; send fewer states");
}

}  // namespace

// What the states of one call have in common.
struct Answerer::CheckedQuestions {
  std::shared_ptr<Call> call;
  std::shared_ptr<const ServedModel> model;
  const Prompter& prompter;
  std::vector<Question> questions;
  StrategyConstraints constraints;
  Denoising denoising;
  const v1::Options& options;
  Calibrator calibrator;
  int64_t reading_bytes;  // For each state.

  absl::StatusOr<std::string> StateText(const v1::Content& state) const {
    if (calibrator.set() == nullptr) return ReadState(state, prompter.format().state_style);
    CANVASS_ASSIGN_OR_RETURN(const v1::Content fitted, calibrator.FitState(state));
    return ReadState(fitted, prompter.format().state_style);
  }

  bool MayBeJoint() const {
    return constraints.consistency == Consistency::kJoint && model->diffusion.denoises();
  }
};

// One state on its way to its answers. The dispatcher keeps it until it is done.
class Answerer::StateJob : public std::enable_shared_from_this<StateJob> {
 public:
  StateJob(Answerer& answerer, std::shared_ptr<const CheckedQuestions> asked,
           v1::AnswerResponse& response, Emit emit)
      : answerer_(answerer),
        asked_(std::move(asked)),
        response_(response),
        emit_(std::move(emit)),
        work_{.caller = asked_->call->caller,
              .model = *asked_->model,
              .tree = prompt_.tokens.tree,
              .questions = static_cast<int>(asked_->questions.size()),
              .constraints = asked_->constraints,
              .background = asked_->options.priority() == v1::PRIORITY_BACKGROUND,
              .denoising = asked_->denoising,
              .stream = emit_ != nullptr,
              .on_output = std::bind_front(&StateJob::Take, this)},
        unanswered_(asked_->questions.size()) {
    std::iota(unanswered_.begin(), unanswered_.end(), 0);
  }

  absl::Status WritePrompt(const v1::Content& state) {
    CANVASS_ASSIGN_OR_RETURN(const std::string text, asked_->StateText(state));
    if (asked_->calibrator.set() != nullptr) {
      CANVASS_ASSIGN_OR_RETURN(const v1::Content fitted, asked_->calibrator.FitState(state));
      blank_state_ = IsBlank(fitted);
    }
    const ServedModel& model = *asked_->model;
    const int most = answerer_.limits_.max_request_tokens;
    // Ahead of a joint canvas, which reads the state once, a copy for each question is of no use.
    std::vector<Question> after_state;
    if (asked_->constraints.only_joint) after_state = asked_->questions;
    for (Question& question : after_state) question.layout = Layout::kStateFirst;
    CANVASS_ASSIGN_OR_RETURN(
        prompt_, asked_->prompter.Write(text, after_state.empty() ? asked_->questions : after_state,
                                        {model.max_tokens(), most, work_.caller.cancelled}));
    work_.public_tokens = asked_->prompter.PublicTokens(prompt_.tokens.tree.nodes[0].tokens);
    if (!asked_->MayBeJoint()) return absl::OkStatus();
    const bool state_first = asked_->options.layout() == v1::LAYOUT_STATE_FIRST;
    joint_ = asked_->prompter.WriteJoint(text, asked_->questions, state_first,
                                         std::min(model.max_tokens(), most));
    if (joint_.ok()) {
      work_.joint_tree = &joint_->tokens.tree;
      work_.public_tokens = std::min(
          work_.public_tokens, asked_->prompter.PublicTokens(work_.joint_tree->nodes[0].tokens));
    }
    return asked_->constraints.only_joint ? joint_.status() : absl::OkStatus();
  }

  const TokenTree& tree() const { return work_.tree; }

  // Unless the work is refused, `then` runs on the pool with its outcome, once the response is
  // whole.
  absl::Status Send(Dispatcher::Refusal refusal,
                    std::function<absl::Status(const absl::Status&)> then) {
    return answerer_.dispatcher_.Submit(
        work_, refusal, [self = shared_from_this(), then = std::move(then)](auto outcome) mutable {
          Call& call = *self->asked_->call;
          call.Post([self = std::move(self), then = std::move(then), outcome = std::move(outcome)] {
            return then(outcome.ok() ? self->Finish(*outcome) : outcome.status());
          });
        });
  }

 private:
  void Take(const wire::RunResponse& reply, const Attempt& attempt) {
    if (std::exchange(attempt_, attempt).number != attempt.number)
      estimator_.emplace(attempt.joint ? *joint_ : prompt_);
    estimator_->AddLogits(reply.score().logits(), reply.score().draws());
    for (const wire::ExtraValues& extra : reply.score().extras())
      estimator_->AddExtra(extra.values());
    if (reply.has_timings() || !emit_) return;
    v1::AnswerResponse part;
    AddAnswers(part).IgnoreError();  // A fault comes up again at the end.
    if (!part.answers().empty()) emit_(part);
  }

  // Adds those that have become ready.
  absl::Status AddAnswers(v1::AnswerResponse& response) {
    response.set_model(asked_->model->name());
    response.set_revision(asked_->model->id().revision());
    if (const Calibration* set = asked_->calibrator.set()) {
      response.set_set(set->name);
      response.set_set_digest(set->digest);
    }
    absl::Status status;
    std::erase_if(unanswered_, [&](size_t i) {
      if (!estimator_ || !estimator_->Ready(i)) return false;
      const Estimate estimate = estimator_->Of(i);
      absl::StatusOr<v1::Answer> answer =
          asked_->calibrator.Answer(i, asked_->questions[i], estimate, blank_state_);
      status.Update(answer.status());
      if (!answer.ok()) return false;
      if (estimate.disagreement) answer->set_disagreement(*estimate.disagreement);
      if (estimate.label_mass) answer->set_label_mass(*estimate.label_mass);
      answerer_.metrics_.CountDecision(response, answer->calibration());
      *response.add_answers() = *std::move(answer);
      return true;
    });
    return status;
  }

  absl::Status Finish(const Dispatcher::Outcome& outcome) {
    CANVASS_RETURN_IF_ERROR(AddAnswers(response_));
    if (!unanswered_.empty())
      return absl::InternalError("worker " + outcome.worker + " sent too few logits");
    response_.mutable_usage()->set_input_tokens(work_.Tree(attempt_.joint).NumTokens());
    WriteChoice(outcome, *response_.mutable_trace());
    WriteTimings(outcome, work_.caller, *response_.mutable_trace());
    response_.mutable_trace()->set_calibration(asked_->calibrator.note());
    answerer_.metrics_.CountAnswer(work_, outcome, Milliseconds(Clock::now() - start_));
    return absl::OkStatus();
  }

  const Clock::time_point start_ = Clock::now();
  Answerer& answerer_;
  const std::shared_ptr<const CheckedQuestions> asked_;
  v1::AnswerResponse& response_;
  const Emit emit_;
  bool blank_state_ = false;
  Prompt prompt_;
  absl::StatusOr<Prompt> joint_;
  Work work_;
  Attempt attempt_;
  std::optional<Estimator> estimator_;  // Of that attempt.
  std::vector<size_t> unanswered_;
};

struct Answerer::BatchFeed {
  std::shared_ptr<const CheckedQuestions> asked;
  const v1::AnswerBatchRequest& request;
  std::vector<v1::StateResult*> results;
  std::atomic<int> next = 0;
};

void Answerer::WriteTimings(const Dispatcher::Outcome& outcome, const Caller& caller,
                            v1::Trace& trace) {
  trace.set_predicted_ms(outcome.choice.chosen().predicted_ms);
  trace.set_worker(outcome.worker);
  trace.set_cached_tokens(outcome.timings.cached_tokens());
  trace.set_queue_ms(outcome.timings.queue_ms());
  trace.set_compute_ms(outcome.timings.compute_ms());
  trace.set_attempts(outcome.attempts);
  trace.set_request_id(caller.request_id);
}

void Answerer::NoteTimings(const v1::Usage& usage, const v1::Trace& trace, Call& call) {
  call.notes.insert(call.notes.end(), {{"worker", trace.worker()},
                                       {"input_tokens", 1.0 * usage.input_tokens()},
                                       {"cached_tokens", 1.0 * trace.cached_tokens()},
                                       {"queue_ms", trace.queue_ms()},
                                       {"compute_ms", trace.compute_ms()}});
}

absl::Status Answerer::AddQuestionsOfSet(const Call& call, v1::AnswerRequest& request) const {
  const std::string& name = request.options().set();
  if (name.empty() || !request.questions().empty()) return absl::OkStatus();
  const std::shared_ptr<const QuestionSets> sets = catalog_.sets();
  CANVASS_ASSIGN_OR_RETURN(const auto model,
                           catalog_.FindModel(call.caller.account, request.model(), *sets, name));
  AddQuestionsOf(*sets->Named(name, *model), *request.mutable_questions());
  return absl::OkStatus();
}

template <typename Request>
absl::StatusOr<std::shared_ptr<const Answerer::CheckedQuestions>> Answerer::Check(
    Call& call, const Request& request, bool needs_questions) const {
  const v1::Options& options = request.options();
  std::vector<Question> questions;
  const bool from_set = !options.set().empty() && request.questions().empty();
  if (!from_set && (needs_questions || !request.questions().empty())) {
    CANVASS_ASSIGN_OR_RETURN(questions, ReadQuestions(request.questions(), limits_));
  }
  CANVASS_ASSIGN_OR_RETURN(StrategyConstraints constraints, ReadOptions(options));
  const std::shared_ptr<const QuestionSets> sets = catalog_.sets();
  CANVASS_ASSIGN_OR_RETURN(
      const auto model,
      catalog_.FindModel(call.caller.account, request.model(), *sets, options.set()));
  const Calibration* calibration =
      options.set().empty()
          ? sets->Matching(options.uncalibrated() ? std::span<Question>() : questions, *model)
          : sets->Named(options.set(), *model);
  if (from_set) {
    google::protobuf::RepeatedPtrField<v1::Question> own;
    AddQuestionsOf(*calibration, own);
    CANVASS_ASSIGN_OR_RETURN(questions, ReadQuestions(own, limits_));
  }
  call.notes = {{"model", model->name()}, {"questions", static_cast<double>(questions.size())}};
  CANVASS_ASSIGN_OR_RETURN(const Denoising denoising, ReadDenoising(options, model->diffusion));
  if (options.hidden_depth_percent() > 0 && questions.size() > kMaxHiddenStates)
    return Invalid("hidden_depth_percent takes up to ", kMaxHiddenStates, " questions");
  constraints.only_joint = constraints.only_joint && model->diffusion.denoises();
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter,
                           ChoosePrompter(*model, calibration, options.prompt_version()));
  SetReading(options, *model, *prompter, questions);
  Calibrator calibrator(sets, calibration, *model, prompter->format().version, options, questions,
                        constraints);
  CANVASS_RETURN_IF_ERROR(calibrator.refusal());
  CANVASS_ASSIGN_OR_RETURN(const int64_t reading_bytes, ReadingMemory(questions));
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(reading_bytes));
  return std::make_shared<const CheckedQuestions>(call.shared_from_this(), model, *prompter,
                                                  std::move(questions), constraints, denoising,
                                                  options, std::move(calibrator), reading_bytes);
}

absl::Status Answerer::Answer(Call& call, const v1::AnswerRequest& request,
                              v1::AnswerResponse& response, const Emit& emit) {
  CANVASS_ASSIGN_OR_RETURN(const auto asked, Check(call, request));
  const auto job = std::make_shared<StateJob>(*this, asked, response, emit);
  CANVASS_ASSIGN_OR_RETURN(const int64_t reply_bytes, ReplyMemory(asked->questions, 1));
  CANVASS_RETURN_IF_ERROR(job->WritePrompt(request.state()));
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(reply_bytes + TreeMemory(job->tree())));
  return job->Send(Dispatcher::Refusal::kAnyTime, [&](const absl::Status& status) {
    CANVASS_RETURN_IF_ERROR(status);
    call.notes.emplace_back("strategy", StrategyName(response.trace().strategy()));
    NoteTimings(response.usage(), response.trace(), call);
    return status;
  });
}

absl::Status Answerer::Feed(const std::shared_ptr<BatchFeed>& batch, Dispatcher::Refusal refusal) {
  Call& call = *batch->asked->call;
  const auto next = [this, batch] { return Feed(batch, Dispatcher::Refusal::kNever); };
  for (int i = batch->next++; i < batch->request.states_size(); i = batch->next++) {
    CANVASS_RETURN_IF_ERROR(call.caller.Waiting());
    v1::StateResult* result = batch->results[i];
    const auto job =
        std::make_shared<StateJob>(*this, batch->asked, *result->mutable_response(), nullptr);
    if (const absl::Status written = job->WritePrompt(batch->request.states(i)); !written.ok()) {
      WriteError(written, *result);
      continue;
    }
    const bool first = refusal != Dispatcher::Refusal::kNever;
    int64_t window = 1;
    if (first) {
      const int64_t bytes = batch->asked->reading_bytes + TreeMemory(job->tree());
      window = std::clamp<int64_t>(kBatchWindowBytes / bytes, 1,
                                   std::min(kBatchWindow, batch->request.states_size()));
      CANVASS_RETURN_IF_ERROR(call.TakeMemory(window * bytes));
    }
    const absl::Status sent = job->Send(refusal, [next, result](const absl::Status& finished) {
      if (!finished.ok()) WriteError(finished, *result);
      return next();
    });
    while (sent.ok() && --window > 0) call.Post(next);
    if (sent.ok() || first) return sent;
    WriteError(sent, *result);
  }
  return call.caller.Waiting();
}

absl::Status Answerer::AnswerBatch(Call& call, const v1::AnswerBatchRequest& request,
                                   v1::AnswerBatchResponse& response) {
  CANVASS_ASSIGN_OR_RETURN(const auto asked, Check(call, request));
  CANVASS_RETURN_IF_ERROR(CheckBatchSize(request.states_size(), asked->questions));
  if (request.options().hidden_depth_percent() > 0)
    return Invalid("hidden_depth_percent takes one state a call");
  CANVASS_ASSIGN_OR_RETURN(const int64_t reply_bytes,
                           ReplyMemory(asked->questions, request.states_size()));
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(reply_bytes));
  call.notes.emplace_back("states", 1.0 * request.states_size());

  const auto batch = std::make_shared<BatchFeed>(asked, request);
  while (response.results_size() < request.states_size())
    batch->results.push_back(response.add_results());
  // The call is refused as a whole, or else admitted as a whole: later states wait for room.
  return Feed(batch, Dispatcher::Refusal::kOnlyAtOnce);
}

absl::Status Answerer::CountTokens(Call& call, const v1::AnswerRequest& request,
                                   v1::CountTokensResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const auto asked, Check(call, request, /*needs_questions=*/false));
  // Commands count their questions with an empty text, whatever the shape of their states.
  const bool no_state = request.state().has_text() && request.state().text().empty();
  CANVASS_ASSIGN_OR_RETURN(const std::string state,
                           no_state ? "" : asked->StateText(request.state()));
  const int most = std::max(1 << 20, limits_.max_request_tokens);
  CANVASS_ASSIGN_OR_RETURN(const Prompt alone, asked->prompter.Write(state, {}, {most, most}));
  CANVASS_ASSIGN_OR_RETURN(
      const Prompt prompt,
      asked->prompter.Write(state, asked->questions, {most, most, call.caller.cancelled}));
  const TokenTree& tree = prompt.tokens.tree;
  const ServedModel* model = asked->model.get();
  response.set_model(model->name());
  response.set_revision(model->id().revision());
  response.set_input_tokens(tree.NumTokens());
  response.set_state_tokens(alone.tokens.tree.NumTokens());
  response.set_longest_prompt_tokens(tree.Depth());
  response.set_max_tokens(model->max_tokens());
  response.set_max_request_tokens(limits_.max_request_tokens);
  return absl::OkStatus();
}

absl::Status Answerer::ShowPrompts(Call& call, const v1::AnswerRequest& request,
                                   v1::ShowPromptsResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const auto asked, Check(call, request));
  CANVASS_ASSIGN_OR_RETURN(const std::string state, asked->StateText(request.state()));
  size_t bytes = 0;
  for (const Question& question : asked->questions) {
    CANVASS_ASSIGN_OR_RETURN(const Prompter::Shown shown, asked->prompter.Show(state, question));
    bytes += shown.text.size();
    if (bytes > kMaxRequestBytes)
      return Invalid("the prompts come to over ", kMaxRequestBytes, " bytes; send fewer questions");
    CANVASS_RETURN_IF_ERROR(call.TakeMemory(3 * std::ssize(shown.text)));
    v1::ShownPrompt& prompt = *response.add_prompts();
    prompt.set_id(question.id);
    prompt.set_text(shown.text);
    for (const auto& labels : shown.labels)
      prompt.mutable_labels()->Add(labels.begin(), labels.end());
  }
  return absl::OkStatus();
}

absl::Status Answerer::GetProfiles(Call& call, const v1::GetProfilesRequest& request,
                                   v1::GetProfilesResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const auto model,
                           catalog_.FindModel(call.caller.account, request.model()));
  for (const auto& worker : pool_.Workers()) {
    const Worker::State state = worker->state();
    if (!state.status.ok() || state.model->id().fingerprint() != model->id().fingerprint())
      continue;
    v1::WorkerProfile& profile = *response.add_profiles();
    profile.set_worker(worker->address());
    profile.set_json(FormatProfile(worker->profile()));
  }
  return response.profiles().empty() ? NoWorker() : absl::OkStatus();
}

absl::Status Answerer::ListModels(Call& call, const v1::ListModelsRequest& /*request*/,
                                  v1::ListModelsResponse& response) const {
  response = catalog_.List(call.caller.account);
  return absl::OkStatus();
}

}  // namespace canvass
