#include "scheduler/service/probing.h"

#include <random>

#include "scheduler/service/sizes.h"

namespace canvass {

Probing::Stage::Stage(const CheckedQuestions& asked, Prompt written)
    : prompt(std::move(written)),
      work{.caller = asked.call->caller,
           .model = *asked.model,
           .tree = prompt.tokens.tree,
           .questions = static_cast<int>(prompt.readings.size()),
           .constraints = {StrategyName(v1::STRATEGY_SINGLE_PASS)},
           .background = asked.options.priority() == v1::PRIORITY_BACKGROUND,
           .public_tokens = asked.prompter.PublicTokens(prompt.tokens.tree.nodes[0].tokens),
           .on_output = [this](const wire::RunResponse& reply, const Attempt& /*attempt*/) {
             extras.clear();
             for (const wire::ExtraValues& extra : reply.score().extras())
               extras.emplace_back(extra.values().begin(), extra.values().end());
           }} {}

absl::Status Probing::Start() {
  const Cascade* cascade = asked_.calibrator.cascade();
  const std::span<const int> depths =
      cascade != nullptr ? std::span(&cascade->depth_percent, 1)
                         : std::span<const int>(asked_.options.mean_depth_percents());
  if (depths.empty()) return absl::OkStatus();
  for (size_t i = 0; i < answers_.size(); ++i)
    question_probes_ += asked_.calibrator.HasQuestionProbe(i) ? 1 : 0;
  CANVASS_ASSIGN_OR_RETURN(
      TokenTree tree, asked_.prompter.WriteMeans(state_.text, depths, asked_.model->max_tokens()));
  if (cascade != nullptr) {
    thread_local std::random_device random;
    tree.probe = {cascade->depth_percent, random()};
    tree.nodes[1].lasting = question_probes_ > 0 ||
                            cascade->depth_percent <= asked_.model->info.resumable_depth_percent();
  }
  stages_.emplace_back(asked_, Prompt{{std::move(tree)}});
  return absl::OkStatus();
}

int64_t Probing::Bytes(const TokenTree& full) const {
  if (stages_.empty()) return 0;
  const int64_t bytes = TreeMemory(stages_[0].work.tree);
  if (question_probes_ == 0) return bytes;
  // Each hidden state is held twice.
  const int64_t each = 2 * std::ssize(asked_.calibrator.cascade()->familiarity.mean);
  return bytes + TreeMemory(full) + question_probes_ * each * int64_t{sizeof(float)};
}

absl::Status Probing::Advance(const Dispatcher::Outcome& outcome, v1::AnswerResponse& response) {
  outcomes_.push_back(outcome);
  const Stage& stage = stages_.back();
  size_t wanted = 0;
  for (const TokenTree::Node& node : stage.work.tree.nodes) wanted += node.extras.size();
  if (stage.extras.size() != wanted)
    return absl::InternalError("worker " + outcome.worker + " sent too few hidden states");
  if (stages_.size() > 1) return AnswerFromQuestions(), absl::OkStatus();
  if (asked_.calibrator.cascade() != nullptr) return AnswerFromState();
  for (const std::vector<float>& values : stage.extras) {
    v1::MeanState& message = *response.add_mean_states();
    message.mutable_values()->Add(values.begin(), values.end());
    message.set_tokens(static_cast<int>(stage.work.tree.nodes[1].tokens.size()));
  }
  return absl::OkStatus();
}

absl::Status Probing::AnswerFromState() {
  const Calibrator& calibrator = asked_.calibrator;
  CANVASS_ASSIGN_OR_RETURN(const bool known, calibrator.cascade()->Knows(mean(), state_.blank));
  std::vector<Question> questions;
  for (size_t i = 0; known && i < answers_.size(); ++i) {
    answers_[i] = calibrator.Probe(i, asked_.questions[i], mean());
    if (answers_[i] || !calibrator.HasQuestionProbe(i)) continue;
    unsure_.push_back(i);
    Question& question = questions.emplace_back(asked_.questions[i]);
    question.probe_percent = calibrator.cascade()->depth_percent;
    question.read_labels = false;
    question.hidden_percent = 0;
  }
  if (questions.empty()) return absl::OkStatus();
  CANVASS_ASSIGN_OR_RETURN(Prompt prompt,
                           asked_.prompter.Write(state_.text, questions, asked_.limits()));
  Stage& stage = stages_.emplace_back(asked_, std::move(prompt));
  Follow(stage.prompt.tokens.tree, stage.work);
  return absl::OkStatus();
}

void Probing::Follow(TokenTree& tree, Work& work) const {
  tree.probe = stages_[0].work.tree.probe;
  work.home = outcomes_.back().worker;
}

void Probing::AnswerFromQuestions() {
  Stage& stage = stages_.back();
  const std::vector<std::vector<float>> extras = std::move(stage.extras);
  for (size_t reading = 0; reading < unsure_.size(); ++reading) {
    const size_t i = unsure_[reading];
    const int ticket = stage.prompt.readings[reading].probe_ticket;
    answers_[i] = asked_.calibrator.Probe(i, asked_.questions[i], mean(),
                                          extras[stage.prompt.tokens.extra_of_ticket[ticket]]);
  }
}

double Probing::Tokens(int resumed_tokens) const {
  int tokens = stages_[0].work.tree.NumTokens() - resumed_tokens;
  if (stages_.size() > 1)
    tokens += stages_[1].work.tree.NumTokens() - outcomes_[1].timings.cached_tokens();
  return tokens * asked_.calibrator.cascade()->depth_percent / 100.0;
}

}  // namespace canvass
