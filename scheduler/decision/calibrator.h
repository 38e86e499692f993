// The scheduler's calibration file, and its use on one request.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "canvass/v1/canvass.pb.h"
#include "scheduler/decision/calibration.h"
#include "scheduler/dispatch/worker_pool.h"
#include "scheduler/prompt/prompter.h"

namespace canvass {

// The prompter for the format `version`. If that is 0, it is for the format of `calibration` if
// that is of this model, or else for the adapter's or the server's. `calibration` may be null.
absl::StatusOr<const Prompter*> ChoosePrompter(const ServedModel& model,
                                               const Calibration* calibration, int version = 0);

// Thread-safe.
class CalibrationFile {
 public:
  // If `required`, it must fit one of the pool's models, once there is any. `pool` must outlive
  // this.
  CalibrationFile(const WorkerPool& pool, bool required) : pool_(pool), required_(required) {}

  // Takes a file's contents into use, or fails and changes nothing.
  absl::Status Replace(const std::string& text);
  // For when the first worker is ready. If it is not required, a misfit is only logged.
  absl::Status CheckRequired() const;

  // Null for none.
  std::shared_ptr<const Calibration> Get() const { return calibration_; }
  // Empty unless it fits that model.
  std::string DigestFor(const ServedModel& model) const;

 private:
  absl::Status CheckRequired(const Calibration& calibration) const;

  const WorkerPool& pool_;
  const bool required_;
  std::atomic<std::shared_ptr<const Calibration>> calibration_;
};

// Writes the answers to one request's questions, with what a calibration has for them, or
// else with the model's built-in temperatures.
class Calibrator {
 public:
  // `calibration` may be null. The questions that it matches, and `constraints` if there are any,
  // are set to the reading that it was fitted on.
  Calibrator(std::shared_ptr<const Calibration> calibration, const ServedModel& model,
             int prompt_version, const v1::Options& options, std::vector<Question>& questions,
             StrategyConstraints& constraints);

  absl::StatusOr<v1::Answer> Answer(size_t index, const Question& question,
                                    const Estimate& estimate) const;
  // For the trace.
  const std::string& note() const { return note_; }

 private:
  void Match(const Binding& served, const ServedModel& model, const v1::Options& options,
             std::vector<Question>& questions, StrategyConstraints& constraints);
  void NoteBuiltIn(std::span<const Question> questions);
  const Correction* General(Question::Kind kind) const;

  std::shared_ptr<const Calibration> calibration_;
  std::map<Question::Kind, Correction> built_in_;
  std::vector<const QuestionCalibration*> matches_;  // One for each question, or null.
  std::string note_;
  bool applied_ = false;
};

}  // namespace canvass
