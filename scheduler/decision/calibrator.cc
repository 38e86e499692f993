#include "scheduler/decision/calibrator.h"

#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

// A calibration is fitted on exact answers.
absl::Status CheckReading(const Binding& binding, const ServedModel& model,
                          const v1::Options& options, const StrategyConstraints& constraints) {
  if (LayoutOr(options.layout(), binding.layout) != binding.layout)
    return Invalid("it was made for another layout");
  if (options.rotations() > 0 && options.rotations() != binding.rotations)
    return Invalid("it was made for ", binding.rotations, " rotations");
  const bool forced_canvas =
      constraints.strategy == StrategyName(v1::STRATEGY_DIFFUSION_CANVAS) &&
      (model.diffusion.autoregressive || constraints.consistency == Consistency::kJoint);
  if (!forced_canvas && !constraints.only_joint) return absl::OkStatus();
  return Invalid("it holds for exact answers, and the request's options rule those out");
}

}  // namespace

Calibrator::Calibrator(std::shared_ptr<const QuestionSets> sets, const Calibration* calibration,
                       const ServedModel& model, int prompt_version, const v1::Options& options,
                       std::vector<Question>& questions, StrategyConstraints& constraints)
    : matches_(questions.size()), near_misses_(questions.size()) {
  if (options.uncalibrated()) {
    ChooseProbing(options, constraints);
    return;
  }
  const Binding served = BindingOf(model, prompt_version);
  sets_ = std::move(sets);
  calibration_ = calibration;
  if (calibration_ != nullptr) Match(served, model, options, questions, constraints);
  ChooseProbing(options, constraints);
  built_in_ = BuiltInTemperatures(served);
  NoteBuiltIn(questions);
  for (size_t i = 0; i < questions.size(); ++i) {
    if (matches_[i] == nullptr) near_misses_[i] = sets_->near_misses.Find(questions[i]);
    if (options.strict() && !near_misses_[i].empty())
      refusal_.Update(
          Invalid("question ", Quoted(questions[i].id), " resembles ", near_misses_[i]));
  }
}

absl::StatusOr<v1::Content> Calibrator::FitState(const v1::Content& state) const {
  const std::string name = "set " + calibration_->title();
  CANVASS_ASSIGN_OR_RETURN(StateShape::Fitted fitted,
                           Within(name, calibration_->states.Fit(state)));
  if (!fitted.lost_fields || matched_ == matches_.size()) return std::move(fitted.state);
  return Invalid(name,
                 " reads only some of this state's fields, and so would the questions that are "
                 "not in it; ask those in a request of their own");
}

void Calibrator::Match(const Binding& served, const ServedModel& model, const v1::Options& options,
                       std::vector<Question>& questions, StrategyConstraints& constraints) {
  absl::Status fit = calibration_->CheckFits(served);
  fit.Update(CheckReading(calibration_->binding, model, options, constraints));
  if (!fit.ok()) {
    note_ = absl::StrCat(calibration_->digest, " was not applied: ", fit.message());
    if (!options.set().empty()) refusal_ = Within("set " + options.set(), fit);
    return;
  }
  for (size_t i = 0; i < questions.size(); ++i) {
    matches_[i] = calibration_->Find(questions[i]);
    if (matches_[i] == nullptr) continue;
    ++matched_;
    questions[i].layout = calibration_->binding.layout;
    questions[i].rotations = calibration_->binding.rotations;
    const std::vector<size_t> by_name = questions[i].listing = questions[i].ByName();
    std::ranges::transform(matches_[i]->question.listing, questions[i].listing.begin(),
                           [&](size_t place) { return by_name[place]; });
    questions[i].hidden_percent = matches_[i]->hidden_percent;
    questions[i].read_labels = matches_[i]->correction.scale != 0 ||
                               matches_[i]->correction.weights.empty() || questions[i].label_mass;
  }
  applied_ = true;
  const bool general = !calibration_->general.empty();
  if (matched_ > 0 || general) constraints.consistency = Consistency::kExact;
  note_ = absl::StrCat(calibration_->digest, " was applied to ", matched_, " of ", questions.size(),
                       " questions", general ? ", and its general temperatures to others" : "");
}

void Calibrator::ChooseProbing(const v1::Options& options, StrategyConstraints& constraints) {
  const bool forced = options.strategy() == v1::STRATEGY_PROBE;
  if (!forced && options.strategy() != v1::STRATEGY_UNSPECIFIED) return;
  probing_ = std::ranges::any_of(
      matches_, [](const auto* match) { return match != nullptr && match->probe; });
  constraints.strategy = "auto";  // For the questions that are escalated.
  if (forced && !probing_)
    refusal_.Update(Invalid(
        "the strategy probe needs questions of a set that has probes; see `canvass distill`"));
}

std::optional<v1::Answer> Calibrator::Probe(size_t index, const Question& question,
                                            std::span<const float> mean,
                                            std::span<const float> question_state) const {
  if (matches_[index] == nullptr) return std::nullopt;
  const std::optional<Decision> decision =
      cascade()->Decide(*matches_[index], question, mean, question_state);
  if (!decision) return std::nullopt;
  v1::Answer answer = WriteAnswer(question, decision->probabilities);
  answer.mutable_calibration()->set_method("probe");
  if (decision->abstain) answer.mutable_calibration()->set_abstain(*decision->abstain);
  return answer;
}

void Calibrator::NoteBuiltIn(std::span<const Question> questions) {
  std::set<Question::Kind> kinds;
  for (size_t i = 0; i < questions.size() && !built_in_.empty(); ++i) {
    if (matches_[i] == nullptr && General(questions[i].kind) == nullptr)
      kinds.insert(questions[i].kind);
  }
  if (kinds.empty()) return;
  const auto write = [&](std::string* out, Question::Kind kind) {
    absl::StrAppendFormat(out, "%s %.3g", kKindNames[static_cast<int>(kind)],
                          1 / built_in_.at(kind).scale);
  };
  absl::StrAppend(&note_, note_.empty() ? "" : "; ",
                  "built-in temperatures: ", absl::StrJoin(kinds, ", ", write));
}

// The file's temperature for that kind, or null.
const Correction* Calibrator::General(Question::Kind kind) const {
  return applied_ && calibration_->general.contains(kind) ? &calibration_->general.at(kind)
                                                          : nullptr;
}

absl::StatusOr<v1::Answer> Calibrator::Answer(size_t index, const Question& question,
                                              const Estimate& estimate, bool blank_state) const {
  const QuestionCalibration* match = matches_[index];
  if (match == nullptr) {
    const Correction* general = General(question.kind);
    const Correction* temperature =
        general == nullptr && !built_in_.empty() ? &built_in_.at(question.kind) : general;
    v1::Answer answer = WriteAnswer(question, temperature == nullptr
                                                  ? estimate.probabilities
                                                  : temperature->Apply(estimate.probabilities, {}));
    if (estimate.standard_error) answer.set_standard_error(*estimate.standard_error);
    answer.mutable_hidden_state()->Add(estimate.hidden_state.begin(), estimate.hidden_state.end());
    answer.mutable_question_state()->Add(estimate.question_state.begin(),
                                         estimate.question_state.end());
    answer.set_question_tokens(estimate.question_tokens);
    if (sets_ == nullptr || sets_->fits.empty()) return answer;
    answer.mutable_calibration()->set_method(general != nullptr ? "general" : "uncalibrated");
    answer.mutable_calibration()->set_near_miss(near_misses_[index]);
    return answer;
  }
  CANVASS_ASSIGN_OR_RETURN(
      const Decision decision,
      match->Decide(question, estimate.probabilities, estimate.hidden_state, blank_state));
  v1::Answer answer = WriteAnswer(question, decision.probabilities);
  v1::AnswerCalibration& said = *answer.mutable_calibration();
  said.set_method(match->correction.Method());
  for (const size_t outcome : decision.prediction_set)
    said.add_prediction_set(question.NameOf(outcome));
  if (decision.abstain) said.set_abstain(*decision.abstain);
  if (said.abstain()) said.set_reason(decision.unfamiliar ? "unfamiliar" : "unsure");
  if (match->threshold) said.set_threshold(*match->threshold);
  said.set_meets_threshold(decision.meets_threshold.value_or(false));
  return answer;
}

}  // namespace canvass
