#include "scheduler/service/answerer.h"

#include <algorithm>
#include <atomic>

#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

// The states of one batch that are in progress at once: this many, or fewer if they are large.
constexpr int kBatchWindow = 64;
constexpr int64_t kBatchWindowBytes = 16 << 20;

void WriteError(const absl::Status& status, v1::StateResult& result) {
  result.mutable_error()->set_code(status.raw_code());
  result.mutable_error()->set_message(status.message());
}

void SetReading(const v1::Options& options, const ServedModel& model, const Prompter& prompter,
                std::vector<Question>& questions) {
  const auto& depths = options.mean_depth_percents();
  const int probe_percent =
      depths.empty() || questions.size() > kMaxHiddenStates ? 0 : std::ranges::max(depths);
  for (Question& question : questions) {
    question.probe_percent = probe_percent;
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

struct Answerer::BatchFeed {
  std::shared_ptr<const CheckedQuestions> asked;
  const v1::AnswerBatchRequest& request;
  std::vector<v1::StateResult*> results;
  std::atomic<int> next = 0;
};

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
absl::StatusOr<std::shared_ptr<const CheckedQuestions>> Answerer::Check(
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
  if (!options.mean_depth_percents().empty() && !model->diffusion.autoregressive)
    return Invalid("probes need a model that can read causally, and this one only denoises");
  constraints.only_joint = constraints.only_joint && model->diffusion.denoises();
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter,
                           ChoosePrompter(*model, calibration, options.prompt_version()));
  SetReading(options, *model, *prompter, questions);
  Calibrator calibrator(sets, calibration, *model, prompter->format().version, options, questions,
                        constraints);
  CANVASS_RETURN_IF_ERROR(calibrator.refusal());
  if constexpr (std::is_same_v<Request, v1::AnswerBatchRequest>) {
    for (Question& question : questions) question.tokens = std::make_shared<QuestionTokensCache>();
  }
  CANVASS_ASSIGN_OR_RETURN(const int64_t reading_bytes, ReadingMemory(questions));
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(reading_bytes));
  return std::make_shared<const CheckedQuestions>(
      call.shared_from_this(), model, *prompter, std::move(questions), constraints, denoising,
      options, std::move(calibrator), reading_bytes, limits_.max_request_tokens);
}

absl::Status Answerer::Answer(Call& call, const v1::AnswerRequest& request,
                              v1::AnswerResponse& response, const Emit& emit) {
  CANVASS_ASSIGN_OR_RETURN(const auto asked, Check(call, request));
  const auto job = std::make_shared<StateJob>(dispatcher_, metrics_, asked, response, emit);
  CANVASS_ASSIGN_OR_RETURN(const int64_t reply_bytes, ReplyMemory(asked->questions, 1));
  CANVASS_RETURN_IF_ERROR(job->WritePrompt(request.state()));
  CANVASS_RETURN_IF_ERROR(call.TakeMemory(reply_bytes + job->bytes()));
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
    const auto job = std::make_shared<StateJob>(dispatcher_, metrics_, batch->asked,
                                                *result->mutable_response(), nullptr);
    if (const absl::Status written = job->WritePrompt(batch->request.states(i)); !written.ok()) {
      WriteError(written, *result);
      continue;
    }
    const bool first = refusal != Dispatcher::Refusal::kNever;
    int64_t window = 1;
    if (first) {
      const int64_t bytes = batch->asked->reading_bytes + job->bytes();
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
  if (!request.options().mean_depth_percents().empty())
    return Invalid("mean_depth_percents takes one state a call");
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
  CANVASS_ASSIGN_OR_RETURN(const CheckedQuestions::State state,
                           no_state ? CheckedQuestions::State() : asked->Fit(request.state()));
  const int most = std::max(1 << 20, limits_.max_request_tokens);
  CANVASS_ASSIGN_OR_RETURN(const Prompt alone, asked->prompter.Write(state.text, {}, {most, most}));
  // Prompts past the model's limit are counted too, but it is that limit that decides their
  // layouts.
  const ServedModel* model = asked->model.get();
  std::vector<Question> questions;
  for (const Question& question : asked->questions)
    questions.push_back(asked->prompter.Settled(question, state.text, model->max_tokens()));
  CANVASS_ASSIGN_OR_RETURN(
      const Prompt prompt,
      asked->prompter.Write(state.text, questions, {most, most, call.caller.cancelled}));
  const TokenTree& tree = prompt.tokens.tree;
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
  CANVASS_ASSIGN_OR_RETURN(const CheckedQuestions::State state, asked->Fit(request.state()));
  size_t bytes = 0;
  for (const Question& question : asked->questions) {
    CANVASS_ASSIGN_OR_RETURN(
        const Prompter::Shown shown,
        asked->prompter.Show(state.text, question, asked->model->max_tokens()));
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
