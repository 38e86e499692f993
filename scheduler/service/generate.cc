// Answerer::Generate(). The worker runs the loop, and checks the options against its model.
#include <algorithm>
#include <random>

#include "common/json.h"
#include "common/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/prompt/prompter.h"
#include "scheduler/service/answerer.h"
#include "scheduler/service/trace.h"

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
    CANVASS_ASSIGN_OR_RETURN(state, ReadState(request.state(), prompter.format().array_item));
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
  absl::StatusOr<std::vector<Token>> tokens = prompter.WriteOpenEnded(
      state,
      absl::StrCat(request.prompt(), "\n\nReply with JSON that fits this schema:\n",
                   schema->dump()),
      request.raw(), max_tokens);
  CANVASS_RETURN_IF_ERROR(
      Within("json_schema is too long to show the model (see show_schema)", tokens.status()));
  return tokens;
}

// Only a guess for the queue, so impossible lengths are merely kept in bounds.
Generating Forecast(const v1::GenerateRequest& request, const ServedModel& model) {
  const v1::BlockDiffusion& blocks = request.block_diffusion();
  const auto bounded = [&](int asked, int otherwise) {
    return std::min(asked > 0 ? asked : otherwise, model.max_tokens);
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

// Hands a reply out in parts, each once, although a retry brings it again from the start.
class Parts {
 public:
  // Leaves `part` empty if there is nothing new.
  void Next(const WorkerReply& reply, v1::GenerateResponse& part) {
    const size_t known = std::min(tokens_.size(), reply.tokens.size());
    diverged_ = diverged_ || !std::ranges::equal(std::span(tokens_).first(known),
                                                 std::span(reply.tokens).first(known));
    if (diverged_ || reply.tokens.size() <= tokens_.size()) return;
    part.mutable_tokens()->Add(reply.tokens.begin() + std::ssize(tokens_), reply.tokens.end());
    part.set_text(reply.text.substr(std::exchange(text_bytes_, reply.text.size())));
    tokens_ = reply.tokens;
  }

  // Whether a retry wrote something else than what has been handed out.
  bool diverged() const { return diverged_; }

 private:
  std::vector<Token> tokens_;
  size_t text_bytes_ = 0;
  bool diverged_ = false;
};

}  // namespace

absl::Status Answerer::Generate(Call& call, const v1::GenerateRequest& request,
                                v1::GenerateResponse& response,
                                const std::function<void(const v1::GenerateResponse&)>& emit) {
  const Clock::time_point start = Clock::now();
  CANVASS_RETURN_IF_ERROR(CheckGenerateRequest(request));
  CANVASS_ASSIGN_OR_RETURN(const auto model, FindModel(request.model()));
  call.notes = {{"model", model->name}};
  CANVASS_ASSIGN_OR_RETURN(const Prompter* prompter,
                           ChoosePrompter(*model, calibration_.Get().get()));
  TokenTree tree{{{}}};
  CANVASS_ASSIGN_OR_RETURN(
      tree.nodes[0].tokens,
      PromptTokens(request, *prompter, std::min(model->max_tokens, limits_.max_request_tokens)));
  if (tree.nodes[0].tokens.empty()) return Invalid("the prompt has no tokens");

  // The seed is fixed here, so that a retry writes the same text.
  v1::GenerateRequest options = request;
  options.clear_prompt();
  options.clear_prompt_tokens();
  options.clear_state();
  if (!options.has_seed()) options.set_seed(std::random_device()());
  Work work{.caller = call.caller,
            .model = *model,
            .tree = tree,
            .background = request.priority() == v1::PRIORITY_BACKGROUND,
            .generating = Forecast(request, *model)};
  work.generating->options = options.SerializeAsString();

  Parts parts;
  if (emit) {
    work.progress = [&](const WorkerReply& reply) {
      v1::GenerateResponse part;
      parts.Next(reply, part);
      if (!part.tokens().empty()) emit(part);
    };
  }
  CANVASS_ASSIGN_OR_RETURN(Dispatcher::Admitted admitted, dispatcher_.Admit(work));
  CANVASS_ASSIGN_OR_RETURN(const Dispatcher::Outcome outcome,
                           dispatcher_.Run(work, std::move(admitted)));
  const WorkerReply& reply = outcome.reply;
  parts.Next(reply, response);
  if (parts.diverged())
    return absl::AbortedError("a worker died in mid-reply, and the next wrote other text");

  response.set_finish_reason(reply.stopped ? v1::FINISH_REASON_STOP : v1::FINISH_REASON_LENGTH);
  response.set_nfe(reply.evaluations);
  response.set_seed(options.seed());
  response.set_model(model->name);
  response.set_revision(model->revision);
  response.mutable_usage()->set_input_tokens(tree.NumTokens());
  response.mutable_usage()->set_output_tokens(static_cast<int>(reply.tokens.size()));
  response.mutable_trace()->set_reason(work.generating->mode);
  WriteTimings(outcome, call.caller, *response.mutable_trace());
  NoteTimings(response.usage(), response.trace(), call.notes);
  call.notes.emplace_back("output_tokens", 1.0 * response.usage().output_tokens());
  metrics_.CountGeneration(work, reply, Milliseconds(Clock::now() - start));
  if (!reply.speculation.empty() &&
      response.mutable_speculation()->ParseFromString(reply.speculation))
    metrics_.CountSpeculation(work, response.speculation());
  return absl::OkStatus();
}

}  // namespace canvass
