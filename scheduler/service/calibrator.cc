#include "scheduler/service/calibrator.h"

#include "common/log.h"
#include "common/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/calibration/format.h"
#include "scheduler/prompt/wording.h"

namespace canvass {
namespace {

Binding BindingOf(const ServedModel& model) {
  return Binding::Of(model.name, model.revision, model.dtype, kPromptVersion);
}

// A calibration is fitted on exact answers.
absl::Status CheckReading(const Binding& binding, const ServedModel& model,
                          const v1::Options& options, const Wishes& wishes) {
  if (options.layout() ==
      (binding.questions_first ? v1::LAYOUT_STATE_FIRST : v1::LAYOUT_QUESTIONS_FIRST))
    return Invalid("it was made for the other layout");
  if (options.rotations() > 0 && options.rotations() != binding.rotations)
    return Invalid("it was made for ", binding.rotations, " rotations");
  const bool forced_canvas =
      wishes.strategy == StrategyName(v1::STRATEGY_DIFFUSION_CANVAS) &&
      (model.diffusion.autoregressive || wishes.consistency == Consistency::kJoint);
  if (!forced_canvas && !wishes.only_joint) return absl::OkStatus();
  return Invalid("it holds for exact answers, and the request's options rule those out");
}

}  // namespace

absl::Status CalibrationFile::CheckRequired(const Calibration& calibration) const {
  absl::Status fit;
  for (const auto& model : pool_.Models()) {
    fit = calibration.CheckFits(BindingOf(*model));
    if (fit.ok()) break;
  }
  if (!required_ && !fit.ok()) Log("the calibration fits no model that is served: ", fit.message());
  return required_ ? fit : absl::OkStatus();
}

absl::Status CalibrationFile::CheckRequired() const {
  const auto calibration = Get();
  return calibration == nullptr ? absl::OkStatus() : CheckRequired(*calibration);
}

absl::Status CalibrationFile::Replace(const std::string& text) {
  CANVASS_ASSIGN_OR_RETURN(Calibration calibration, ParseCalibration(text));
  CANVASS_RETURN_IF_ERROR(CheckRequired(calibration));
  const std::scoped_lock lock(mutex_);
  calibration_ = std::make_shared<const Calibration>(std::move(calibration));
  return absl::OkStatus();
}

std::shared_ptr<const Calibration> CalibrationFile::Get() const {
  const std::scoped_lock lock(mutex_);
  return calibration_;
}

std::string CalibrationFile::DigestFor(const ServedModel& model) const {
  const auto calibration = Get();
  return calibration != nullptr && calibration->CheckFits(BindingOf(model)).ok()
             ? calibration->digest
             : "";
}

Calibrator::Calibrator(std::shared_ptr<const Calibration> calibration, const ServedModel& model,
                       const v1::Options& options, std::vector<Question>& questions, Wishes& wishes)
    : calibration_(std::move(calibration)), matches_(questions.size()) {
  if (calibration_ == nullptr) return;
  absl::Status fit = calibration_->CheckFits(BindingOf(model));
  fit.Update(CheckReading(calibration_->binding, model, options, wishes));
  if (!fit.ok()) {
    note_ = absl::StrCat(calibration_->digest, " was not applied: ", fit.message());
    return;
  }
  int matched = 0;
  for (size_t i = 0; i < questions.size(); ++i) {
    matches_[i] = calibration_->Find(questions[i]);
    if (matches_[i] == nullptr) continue;
    ++matched;
    questions[i].first = calibration_->binding.questions_first;
    questions[i].rotations = calibration_->binding.rotations;
    questions[i].hidden_percent = matches_[i]->hidden_percent;
    questions[i].read_labels = matches_[i]->correction.scale != 0 ||
                               matches_[i]->hidden_percent == 0 || questions[i].label_mass;
  }
  applied_ = true;
  const bool general = !calibration_->general.empty();
  if (matched > 0 || general) wishes.consistency = Consistency::kExact;
  note_ = absl::StrCat(calibration_->digest, " was applied to ", matched, " of ", questions.size(),
                       " questions", general ? ", and its general temperatures to others" : "");
}

absl::StatusOr<v1::Answer> Calibrator::Answer(size_t index, const Question& question,
                                              const Estimate& estimate) const {
  const QuestionCalibration* match = matches_[index];
  if (match == nullptr) {
    const bool general = applied_ && calibration_->general.contains(question.kind);
    v1::Answer answer = WriteAnswer(
        question, general
                      ? calibration_->general.at(question.kind).Apply(estimate.probabilities, {})
                      : estimate.probabilities);
    if (estimate.standard_error) answer.set_standard_error(*estimate.standard_error);
    answer.mutable_hidden_state()->Add(estimate.hidden_state.begin(), estimate.hidden_state.end());
    if (calibration_ != nullptr)
      answer.mutable_calibration()->set_method(general ? "general" : "uncalibrated");
    return answer;
  }
  CANVASS_ASSIGN_OR_RETURN(const std::vector<double> probabilities,
                           match->Apply(question, estimate.probabilities, estimate.hidden_state));
  v1::Answer answer = WriteAnswer(question, probabilities);
  v1::AnswerCalibration& said = *answer.mutable_calibration();
  said.set_method(match->correction.Method());
  if (match->set_floor) {
    for (const size_t outcome : PredictionSet(probabilities, *match->set_floor))
      said.add_prediction_set(question.NameOf(outcome));
    said.set_abstain(said.prediction_set_size() > 1);
  }
  if (match->threshold) {
    said.set_threshold(*match->threshold);
    said.set_meets_threshold(ActingProbability(question.kind, probabilities) >= *match->threshold);
  }
  return answer;
}

}  // namespace canvass
