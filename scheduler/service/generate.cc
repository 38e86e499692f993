// Answerer::Generate(). The worker runs the loop, and checks the options against its model.
#include <algorithm>
#include <random>

#include "common/base/json.h"
#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/answerer.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

absl::StatusOr<std::vector<Token>> PromptTokens(const v1::GenerateRequest& request,
                                                const Prompter& prompter, int max_tokens) {
  if (!request.prompt_tokens().empty()) {
    CANVASS_RETURN_IF_ERROR(CheckLength("the prompt is", request.prompt_tokens_size(), max_tokens));
    return std::vector(request.prompt_tokens().begin(), request.prompt_tokens().end());
  }
  std::optional<std::string> state;
  if (request.has_state()) {
    CANVASS_ASSIGN_OR_RETURN(state, ReadState(request.state(), prompter.format().state_style));
  }
  CANVASS_ASSIGN_OR_RETURN(
      std::vector<Token> plain,
      prompter.WriteOpenEnded(state, request.prompt(), request.raw(), max_tokens));
  const bool shown =
      request.has_show_schema() ? request.show_schema() : prompter.is_chat() && !request.raw();
  if (!request.has_json_schema() || !shown) return plain;

  const absl::StatusOr<Json> schema =
      ParseJson(request.json_schema(), kMaxJsonDepth, INT_MAX, HugeIntegers::kRounded);
  CANVASS_RETURN_IF_ERROR(Within("json_schema", schema.status()));
  return Within("json_schema is too long to show the model (see show_schema)",
                prompter.WriteOpenEnded(
                    state,
                    absl::StrCat(request.prompt(), "\n\nReply with JSON that fits this schema:\n",
                                 schema->dump()),
                    request.raw(), max_tokens));
}

// Only a guess for the queue, so impossible lengths are merely kept in bounds.
Generating Forecast(const v1::GenerateRequest& request, const ServedModel& model) {
  const v1::BlockDiffusion& blocks = request.block_diffusion();
  const auto bounded = [&](int asked, int otherwise) {
    return std::min(asked > 0 ? asked : otherwise, model.max_tokens());
  };
  const int length =
      bounded(request.max_new_tokens(), bounded(blocks.gen_length(), kDefaultNewTokens));
  if (!request.has_block_diffusion() && model.diffusion.autoregressive)
    return {.mode = "autoregressive", .new_tokens = length, .passes = length, .pass_tokens = 1};
  return {.mode = "block_diffusion",
          .new_tokens = length,
          .passes = bounded(blocks.steps(), length),
          .pass_tokens = bounded(blocks.block_length(), std::min(length, model.diffusion.block))};
}

}  // namespace

// One generation on its way. The dispatcher keeps it until it is done.
class Answerer::GenerateJob {
 public:
  GenerateJob(Call& call, std::shared_ptr<const ServedModel> model, std::vector<Token> prompt,
              v1::GenerateResponse& response, Emit emit)
      : call_(call.shared_from_this()),
        model_(std::move(model)),
        tree_{{{.tokens = std::move(prompt)}}},
        response_(response),
        emit_(std::move(emit)),
        work_{.caller = call.caller,
              .model = *model_,
              .tree = tree_,
              .stream = emit_ != nullptr,
              .on_output = std::bind_front(&GenerateJob::Take, this)} {}

  Work& work() { return work_; }

  absl::Status Finish(const Dispatcher::Outcome& outcome, SchedulerMetrics& metrics) {
    TakeNew(last_);
    if (diverged_)
      return absl::AbortedError("a worker died in mid-reply, and the next wrote other text");
    response_.set_seed(work_.generating->options.seed());
    response_.set_model(model_->name());
    response_.set_revision(model_->id().revision());
    response_.mutable_usage()->set_input_tokens(tree_.NumTokens());
    response_.mutable_usage()->set_output_tokens(static_cast<int>(tokens_.size()));
    response_.mutable_trace()->set_reason(work_.generating->mode);
    WriteTimings(outcome, work_.caller, *response_.mutable_trace());
    NoteTimings(response_.usage(), response_.trace(), *call_);
    call_->notes.emplace_back("output_tokens", 1.0 * response_.usage().output_tokens());
    metrics.CountGeneration(work_, response_, Milliseconds(Clock::now() - start_));
    return absl::OkStatus();
  }

 private:
  // Hands each token out once, although a retry brings the reply again from its start.
  void Take(const wire::RunResponse& reply, const Attempt& attempt) {
    if (std::exchange(attempt_, attempt.number) != attempt.number) tokens_seen_ = bytes_seen_ = 0;
    // Nothing of the last part is handed out until the attempt succeeds.
    if (reply.has_timings()) {
      last_ = reply.generate();
    } else if (TakeNew(reply.generate()); !diverged_ && !response_.tokens().empty()) {
      emit_(response_);
    }
  }

  // Leaves in `response_` what has not been handed out yet.
  void TakeNew(const v1::GenerateResponse& part) {
    response_ = part;
    response_.clear_tokens();
    for (const Token token : part.tokens()) {
      if (tokens_seen_ == tokens_.size()) response_.add_tokens(tokens_.emplace_back(token));
      diverged_ = tokens_[tokens_seen_++] != token || diverged_;
    }
    response_.mutable_text()->erase(0, bytes_ - bytes_seen_);
    bytes_ = std::max(bytes_, bytes_seen_ += part.text().size());
  }

  const Clock::time_point start_ = Clock::now();
  const std::shared_ptr<Call> call_;
  const std::shared_ptr<const ServedModel> model_;
  const TokenTree tree_;
  v1::GenerateResponse& response_;
  const Emit emit_;
  Work work_;
  v1::GenerateResponse last_;
  // What has been handed out, and how much of it the present attempt has brought.
  std::vector<Token> tokens_;
  size_t bytes_ = 0, tokens_seen_ = 0, bytes_seen_ = 0;
  int attempt_ = 0;
  bool diverged_ = false;
};

absl::Status Answerer::Generate(Call& call, const v1::GenerateRequest& request,
                                v1::GenerateResponse& response, const Emit& emit) {
  CANVASS_RETURN_IF_ERROR(CheckGenerateRequest(request));
  CANVASS_ASSIGN_OR_RETURN(const auto model,
                           catalog_.FindModel(call.caller.account, request.model()));
  call.notes = {{"model", model->name()}};
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter,
                           ChoosePrompter(*model, catalog_.sets()->Matching({}, *model)));
  CANVASS_ASSIGN_OR_RETURN(
      std::vector<Token> prompt,
      PromptTokens(request, *prompter, std::min(model->max_tokens(), limits_.max_request_tokens)));
  if (prompt.empty()) return Invalid("the prompt has no tokens");

  const auto job = std::make_shared<GenerateJob>(call, model, std::move(prompt), response, emit);
  Work& work = job->work();
  work.background = request.priority() == v1::PRIORITY_BACKGROUND;
  work.generating = Forecast(request, *model);
  work.public_tokens = prompter->PublicTokens(work.tree.nodes[0].tokens);
  CANVASS_RETURN_IF_ERROR(
      call.TakeMemory(TreeMemory(work.tree) + GeneratedMemory(work.generating->new_tokens)));
  v1::GenerateRequest& options = work.generating->options = request;
  options.clear_prompt();
  options.clear_state();
  // The seed is fixed here, so that a retry writes the same text.
  if (!options.has_seed()) options.set_seed(std::random_device()());
  return dispatcher_.Submit(
      work, Dispatcher::Refusal::kAnyTime, [this, job, &call](const auto& outcome) {
        call.Post([this, job, outcome] {
          return outcome.ok() ? job->Finish(*outcome, metrics_) : outcome.status();
        });
      });
}

}  // namespace canvass
