#include "scheduler/decision/calibrator.h"

#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "scheduler/api/messages.h"
#include "scheduler/decision/format.h"

namespace canvass {
namespace {

Binding BindingOf(const ServedModel& model, int prompt_version) {
  return Binding::Of(model.name(), model.id().revision(), model.id().dtype(), prompt_version);
}

// Whether the model is the calibration's, and can be read in its format.
absl::Status CheckModel(const Calibration& calibration, const ServedModel& model) {
  const int version = calibration.binding.prompt_version;
  CANVASS_RETURN_IF_ERROR(calibration.CheckFits(BindingOf(model, version)));
  return model.prompters->Find(version).status();
}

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

absl::StatusOr<const Prompter*> ChoosePrompter(const ServedModel& model,
                                               const Calibration* calibration, int version) {
  if (version == 0 && calibration != nullptr && CheckModel(*calibration, model).ok())
    version = calibration->binding.prompt_version;
  return model.prompters->Find(version == 0 ? model.info.tuned_with().prompt_version() : version);
}

absl::Status CalibrationFile::CheckRequired(const Calibration& calibration) const {
  absl::Status fit;
  for (const auto& model : pool_.Models()) {
    fit = CheckModel(calibration, *model);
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
  calibration_ = std::make_shared<const Calibration>(std::move(calibration));
  return absl::OkStatus();
}

std::string CalibrationFile::DigestFor(const ServedModel& model) const {
  const auto calibration = Get();
  return calibration != nullptr && CheckModel(*calibration, model).ok() ? calibration->digest : "";
}

Calibrator::Calibrator(std::shared_ptr<const Calibration> calibration, const ServedModel& model,
                       int prompt_version, const v1::Options& options,
                       std::vector<Question>& questions, StrategyConstraints& constraints)
    : matches_(questions.size()) {
  if (options.uncalibrated()) return;
  const Binding served = BindingOf(model, prompt_version);
  calibration_ = std::move(calibration);
  if (calibration_ != nullptr) Match(served, model, options, questions, constraints);
  built_in_ = BuiltInTemperatures(served);
  NoteBuiltIn(questions);
}

void Calibrator::Match(const Binding& served, const ServedModel& model, const v1::Options& options,
                       std::vector<Question>& questions, StrategyConstraints& constraints) {
  absl::Status fit = calibration_->CheckFits(served);
  fit.Update(CheckReading(calibration_->binding, model, options, constraints));
  if (!fit.ok()) {
    note_ = absl::StrCat(calibration_->digest, " was not applied: ", fit.message());
    return;
  }
  int matched = 0;
  for (size_t i = 0; i < questions.size(); ++i) {
    matches_[i] = calibration_->Find(questions[i]);
    if (matches_[i] == nullptr) continue;
    ++matched;
    questions[i].layout = calibration_->binding.layout;
    questions[i].rotations = calibration_->binding.rotations;
    questions[i].hidden_percent = matches_[i]->hidden_percent;
    questions[i].read_labels = matches_[i]->correction.scale != 0 ||
                               matches_[i]->hidden_percent == 0 || questions[i].label_mass;
  }
  applied_ = true;
  const bool general = !calibration_->general.empty();
  if (matched > 0 || general) constraints.consistency = Consistency::kExact;
  note_ = absl::StrCat(calibration_->digest, " was applied to ", matched, " of ", questions.size(),
                       " questions", general ? ", and its general temperatures to others" : "");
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
                                              const Estimate& estimate) const {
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
    if (calibration_ != nullptr)
      answer.mutable_calibration()->set_method(general != nullptr ? "general" : "uncalibrated");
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
