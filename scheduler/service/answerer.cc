#include "scheduler/service/answerer.h"

#include <algorithm>
#include <deque>
#include <future>

#include "common/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/trace.h"

namespace canvass {
namespace {

constexpr size_t kBatchWindow = 64;  // States of one batch in progress at once.

v1::Strategy StrategyNumber(const std::string& name) {
  return StrategyNamed(PublicStrategy(name)).value_or(v1::STRATEGY_UNSPECIFIED);
}

void WriteTrace(const Dispatcher::Outcome& outcome, const Caller& caller, v1::Trace& trace) {
  trace.set_strategy(StrategyNumber(outcome.choice.chosen().strategy));
  trace.set_consistency(ConsistencyNumber(outcome.choice.chosen().consistency));
  trace.set_reason(outcome.choice.Explain());
  for (const Choice::Candidate& weighed : outcome.choice.candidates) {
    v1::Candidate& candidate = *trace.add_candidates();
    candidate.set_strategy(StrategyNumber(weighed.strategy));
    candidate.set_consistency(ConsistencyNumber(weighed.consistency));
    candidate.set_predicted_ms(weighed.predicted_ms);
  }
  WriteTimings(outcome, caller, trace);
}

void WriteError(const absl::Status& status, v1::StateResult& result) {
  result.mutable_error()->set_code(status.raw_code());
  result.mutable_error()->set_message(status.message());
}

Layout DefaultLayout(const ServedModel& model, const Prompter& prompter) {
  if (model.prompt_version == 0) return prompter.default_layout();
  return model.questions_first ? Layout::kQuestionsFirst : Layout::kStateFirst;
}

void SetReading(const v1::Options& options, const ServedModel& model, const Prompter& prompter,
                std::vector<Question>& questions) {
  for (Question& question : questions) {
    question.layout = LayoutOr(options.layout(), DefaultLayout(model, prompter));
    question.rotations = options.rotations() > 0 ? options.rotations() : model.rotations;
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
struct Answerer::Inquiry {
  const Caller& caller;
  std::shared_ptr<const ServedModel> model;
  const Prompter& prompter;
  std::vector<Question> questions;
  Wishes wishes;
  Denoising denoising;
  const v1::Options& options;
  Calibrator calibrator;

  absl::StatusOr<std::string> StateText(const v1::Content& state) const {
    return ReadState(state, prompter.format().array_item);
  }

  bool MayBeJoint() const {
    return wishes.consistency == Consistency::kJoint && model->diffusion.denoises();
  }
};

// One state on its way to its answers.
class Answerer::Task {
 public:
  Task(Answerer& answerer, const Inquiry& inquiry)
      : answerer_(answerer),
        inquiry_(inquiry),
        work_{inquiry.caller,
              *inquiry.model,
              prompt_.tokens.tree,
              static_cast<int>(inquiry.questions.size()),
              inquiry.wishes,
              inquiry.options.priority() == v1::PRIORITY_BACKGROUND,
              nullptr,
              inquiry.denoising},
        answered_(inquiry.questions.size()) {}

  absl::Status WritePrompt(const v1::Content& state) {
    CANVASS_ASSIGN_OR_RETURN(const std::string text, inquiry_.StateText(state));
    const ServedModel& model = *inquiry_.model;
    const int most = answerer_.limits_.max_request_tokens;
    // Ahead of a joint canvas, which reads the state once, a copy for each question is of no use.
    std::vector<Question> after_state;
    if (inquiry_.wishes.only_joint) after_state = inquiry_.questions;
    for (Question& question : after_state) question.layout = Layout::kStateFirst;
    CANVASS_ASSIGN_OR_RETURN(
        prompt_,
        inquiry_.prompter.Write(text, after_state.empty() ? inquiry_.questions : after_state,
                                {model.max_tokens, most}));
    if (!inquiry_.MayBeJoint()) return absl::OkStatus();
    const bool state_first = inquiry_.options.layout() == v1::LAYOUT_STATE_FIRST;
    joint_ = inquiry_.prompter.WriteJoint(text, inquiry_.questions, state_first,
                                          std::min(model.max_tokens, most));
    if (joint_.ok()) work_.joint_tree = &joint_->tokens.tree;
    return inquiry_.wishes.only_joint ? joint_.status() : absl::OkStatus();
  }

  absl::Status Admit() {
    CANVASS_ASSIGN_OR_RETURN(admitted_, answerer_.dispatcher_.Admit(work_));
    return absl::OkStatus();
  }

  // Waits out overload, for as long as the caller does.
  absl::Status AdmitPatiently() {
    absl::Status status = Admit();
    for (; absl::IsResourceExhausted(status); status = Admit()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      CANVASS_RETURN_IF_ERROR(inquiry_.caller.Waiting());
    }
    return status;
  }

  absl::Status Finish(v1::AnswerResponse& response, const Emit& emit) {
    if (emit) {
      work_.progress = [&](const WorkerReply& reply) {
        v1::AnswerResponse part;
        // A fault comes up again with the whole reply.
        AddAnswers(reply, part).IgnoreError();
        if (!part.answers().empty()) emit(part);
      };
    }
    CANVASS_ASSIGN_OR_RETURN(const Dispatcher::Outcome outcome,
                             answerer_.dispatcher_.Run(work_, *std::move(admitted_)));
    CANVASS_RETURN_IF_ERROR(AddAnswers(outcome.reply, response));
    response.mutable_usage()->set_input_tokens(work_.Tree(outcome.reply.joint).NumTokens());
    WriteTrace(outcome, inquiry_.caller, *response.mutable_trace());
    response.mutable_trace()->set_calibration(inquiry_.calibrator.note());
    answerer_.metrics_.CountAnswer(work_, outcome, Milliseconds(Clock::now() - start_));
    return absl::OkStatus();
  }

 private:
  // Those that `reply` suffices for, and that have not been given yet.
  absl::Status AddAnswers(const WorkerReply& reply, v1::AnswerResponse& response) {
    response.set_model(inquiry_.model->name);
    response.set_revision(inquiry_.model->revision);
    const std::vector<Estimate> estimates =
        (reply.joint ? *joint_ : prompt_).Estimates(reply.logits, reply.draws, reply.extras);
    for (size_t i = 0; i < estimates.size(); ++i) {
      const Estimate& estimate = estimates[i];
      if (answered_[i] || estimate.probabilities.empty()) continue;
      CANVASS_ASSIGN_OR_RETURN(v1::Answer answer,
                               inquiry_.calibrator.Answer(i, inquiry_.questions[i], estimate));
      if (estimate.disagreement) answer.set_disagreement(*estimate.disagreement);
      if (estimate.label_mass) answer.set_label_mass(*estimate.label_mass);
      *response.add_answers() = std::move(answer);
      answered_[i] = true;
    }
    return absl::OkStatus();
  }

  const Clock::time_point start_ = Clock::now();
  Answerer& answerer_;
  const Inquiry& inquiry_;
  Prompt prompt_;
  absl::StatusOr<Prompt> joint_;
  Work work_;
  std::optional<Dispatcher::Admitted> admitted_;
  std::vector<bool> answered_;
};

absl::StatusOr<std::shared_ptr<const ServedModel>> Answerer::FindModel(
    const std::string& name) const {
  return pool_.Find(aliases_.Resolve(name));
}

template <typename Request>
absl::StatusOr<Answerer::Inquiry> Answerer::Inquire(Call& call, const Request& request,
                                                    bool needs_questions) const {
  const v1::Options& options = request.options();
  std::vector<Question> questions;
  if (needs_questions || !request.questions().empty()) {
    CANVASS_ASSIGN_OR_RETURN(questions, ReadQuestions(request.questions(), limits_));
  }
  CANVASS_ASSIGN_OR_RETURN(Wishes wishes, ReadOptions(options));
  CANVASS_ASSIGN_OR_RETURN(const auto model, FindModel(request.model()));
  call.notes = {{"model", model->name}, {"questions", static_cast<double>(questions.size())}};
  CANVASS_ASSIGN_OR_RETURN(const Denoising denoising, ReadDenoising(options, model->diffusion));
  if (options.hidden_depth_percent() > 0 && questions.size() > kMaxHiddenStates)
    return Invalid("hidden_depth_percent takes up to ", kMaxHiddenStates, " questions");
  wishes.only_joint = wishes.only_joint && model->diffusion.denoises();
  std::shared_ptr<const Calibration> calibration = calibration_.Get();
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter,
                           ChoosePrompter(*model, calibration.get(), options.prompt_version()));
  SetReading(options, *model, *prompter, questions);
  Calibrator calibrator(std::move(calibration), *model, prompter->format().version, options,
                        questions, wishes);
  return Inquiry{call.caller, model,     *prompter, std::move(questions),
                 wishes,      denoising, options,   std::move(calibrator)};
}

absl::Status Answerer::Answer(Call& call, const v1::AnswerRequest& request,
                              v1::AnswerResponse& response, const Emit& emit) {
  CANVASS_ASSIGN_OR_RETURN(const Inquiry inquiry, Inquire(call, request));
  Task task(*this, inquiry);
  CANVASS_RETURN_IF_ERROR(task.WritePrompt(request.state()));
  CANVASS_RETURN_IF_ERROR(task.Admit());
  CANVASS_RETURN_IF_ERROR(task.Finish(response, emit));
  call.notes.emplace_back("strategy", StrategyName(response.trace().strategy()));
  NoteTimings(response.usage(), response.trace(), call.notes);
  return absl::OkStatus();
}

absl::Status Answerer::AnswerBatch(Call& call, const v1::AnswerBatchRequest& request,
                                   v1::AnswerBatchResponse& response) {
  CANVASS_ASSIGN_OR_RETURN(const Inquiry inquiry, Inquire(call, request));
  CANVASS_RETURN_IF_ERROR(CheckBatchSize(request.states_size(), inquiry.questions));
  if (request.options().hidden_depth_percent() > 0)
    return Invalid("hidden_depth_percent takes one state a call");
  call.notes.emplace_back("states", 1.0 * request.states_size());

  std::deque<std::future<void>> running;
  for (const v1::Content& state : request.states()) {
    v1::StateResult* result = response.add_results();
    if (running.size() == kBatchWindow) running.pop_front();
    CANVASS_RETURN_IF_ERROR(call.caller.Waiting());
    auto task = std::make_unique<Task>(*this, inquiry);
    absl::Status status = task->WritePrompt(state);
    // The call is refused as a whole, or else admitted as a whole: later states wait for room.
    if (status.ok() && running.empty()) {
      CANVASS_RETURN_IF_ERROR(task->Admit());
    } else if (status.ok()) {
      status = task->AdmitPatiently();
    }
    if (!status.ok()) {
      WriteError(status, *result);
      continue;
    }
    running.push_back(std::async(std::launch::async, [task = std::move(task), result] {
      const absl::Status finished = task->Finish(*result->mutable_response(), nullptr);
      if (!finished.ok()) WriteError(finished, *result);
    }));
  }
  running.clear();
  return call.caller.Waiting();
}

absl::Status Answerer::CountTokens(Call& call, const v1::AnswerRequest& request,
                                   v1::CountTokensResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const Inquiry inquiry,
                           Inquire(call, request, /*needs_questions=*/false));
  CANVASS_ASSIGN_OR_RETURN(const std::string state, inquiry.StateText(request.state()));
  const int most = std::max(1 << 20, limits_.max_request_tokens);
  CANVASS_ASSIGN_OR_RETURN(const Prompt alone, inquiry.prompter.Write(state, {}, {most, most}));
  CANVASS_ASSIGN_OR_RETURN(const Prompt prompt,
                           inquiry.prompter.Write(state, inquiry.questions, {most, most}));
  const TokenTree& tree = prompt.tokens.tree;
  const ServedModel* model = inquiry.model.get();
  response.set_model(model->name);
  response.set_revision(model->revision);
  response.set_input_tokens(tree.NumTokens());
  response.set_state_tokens(alone.tokens.tree.NumTokens());
  response.set_longest_prompt_tokens(tree.Depth());
  response.set_max_tokens(model->max_tokens);
  response.set_max_request_tokens(limits_.max_request_tokens);
  return absl::OkStatus();
}

absl::Status Answerer::ShowPrompts(Call& call, const v1::AnswerRequest& request,
                                   v1::ShowPromptsResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const Inquiry inquiry, Inquire(call, request));
  CANVASS_ASSIGN_OR_RETURN(const std::string state, inquiry.StateText(request.state()));
  size_t bytes = 0;
  for (const Question& question : inquiry.questions) {
    const Prompter::Shown shown = inquiry.prompter.Show(state, question);
    bytes += shown.text.size();
    if (bytes > kMaxRequestBytes)
      return Invalid("the prompts come to over ", kMaxRequestBytes, " bytes; send fewer questions");
    v1::ShownPrompt& prompt = *response.add_prompts();
    prompt.set_id(question.id);
    prompt.set_text(shown.text);
    for (const auto& labels : shown.labels)
      prompt.mutable_labels()->Add(labels.begin(), labels.end());
  }
  return absl::OkStatus();
}

absl::Status Answerer::GetProfiles(const v1::GetProfilesRequest& request,
                                   v1::GetProfilesResponse& response) const {
  CANVASS_ASSIGN_OR_RETURN(const auto model, FindModel(request.model()));
  for (const auto& worker : pool_.Workers()) {
    const Worker::State state = worker->state();
    if (!state.status.ok() || state.model->fingerprint != model->fingerprint) continue;
    v1::WorkerProfile& profile = *response.add_profiles();
    profile.set_worker(worker->address());
    profile.set_json(FormatProfile(worker->profile()));
  }
  return response.profiles().empty() ? NoWorker() : absl::OkStatus();
}

void Answerer::ListModels(v1::ListModelsResponse& response) const {
  std::vector<std::shared_ptr<const ServedModel>> models = pool_.Models();
  std::ranges::stable_partition(models, [first = FindModel("").value_or(nullptr)](
                                            const auto& model) { return model == first; });
  for (const auto& served : models) {
    v1::Model& model = *response.add_models();
    model.set_name(served->name);
    model.set_revision(served->revision);
    model.set_model_type(served->model_type);
    model.set_dtype(served->dtype);
    model.set_max_tokens(served->max_tokens);
    const Prompter& prompter = *ChoosePrompter(*served, calibration_.Get().get()).value();
    model.set_prompt_version(prompter.format().version);
    model.set_rotations(served->rotations);
    model.set_layout(LayoutNumber(DefaultLayout(*served, prompter)));
    model.set_calibration(calibration_.DigestFor(*served));
    for (const std::string& name : served->strategies) {
      if (const auto strategy = StrategyNamed(name)) model.add_strategies(*strategy);
    }
    for (const auto& [alias, target] : aliases_.All()) {
      if (pool_.Find(target).value_or(nullptr) == served) model.add_aliases(alias);
    }
  }
}

}  // namespace canvass
