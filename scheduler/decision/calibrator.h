// The use of a question set on one request.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "canvass/v1/canvass.pb.h"
#include "scheduler/decision/question_sets.h"

namespace canvass {

// Writes the answers to one request's questions, with what a calibration has for them, or
// else with the model's built-in temperatures.
class Calibrator {
 public:
  // `calibration` is one of `sets`, or null. The questions that it matches, and `constraints` if
  // there are any, are set to the reading that it was fitted on.
  Calibrator(std::shared_ptr<const QuestionSets> sets, const Calibration* calibration,
             const ServedModel& model, int prompt_version, const v1::Options& options,
             std::vector<Question>& questions, StrategyConstraints& constraints);

  // INVALID_ARGUMENT if the options ask for a set that is not applied or for probes that there are
  // not, or are strict about a near miss.
  const absl::Status& refusal() const { return refusal_; }
  // The fit that some question matches, or null.
  const Calibration* set() const { return matched_ > 0 ? calibration_ : nullptr; }
  // The state in the shape that the set was fitted on. INVALID_ARGUMENT if it has no such form.
  absl::StatusOr<v1::Content> FitState(const v1::Content& state) const;

  absl::StatusOr<v1::Answer> Answer(size_t index, const Question& question,
                                    const Estimate& estimate, bool blank_state) const;

  // The set's cascade, if the request is to be probed first. Otherwise null.
  const Cascade* cascade() const { return probing_ ? &*calibration_->cascade : nullptr; }
  // As Cascade::Decide().
  std::optional<v1::Answer> Probe(size_t index, const Question& question,
                                  std::span<const float> mean,
                                  std::span<const float> question_state = {}) const;
  bool HasQuestionProbe(size_t index) const {
    return probing_ && matches_[index] != nullptr && matches_[index]->question_probe;
  }

  // For the trace.
  const std::string& note() const { return note_; }

 private:
  void Match(const Binding& served, const ServedModel& model, const v1::Options& options,
             std::vector<Question>& questions, StrategyConstraints& constraints);
  void ChooseProbing(const v1::Options& options, StrategyConstraints& constraints);
  void NoteBuiltIn(std::span<const Question> questions);
  const Correction* General(Question::Kind kind) const;

  std::shared_ptr<const QuestionSets> sets_;  // Null if the request leaves calibrations out.
  const Calibration* calibration_ = nullptr;
  std::map<Question::Kind, Correction> built_in_;
  std::vector<const QuestionCalibration*> matches_;  // One for each question, or null.
  std::vector<std::string> near_misses_;             // One for each question.
  size_t matched_ = 0;
  absl::Status refusal_;
  std::string note_;
  bool applied_ = false;
  bool probing_ = false;
};

}  // namespace canvass
