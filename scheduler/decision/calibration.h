// What `canvass calibrate` has learnt about some questions on one model, and how it is applied.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/decision/familiarity.h"
#include "scheduler/decision/state_shape.h"
#include "scheduler/prompt/question.h"

namespace canvass {

// Outcome i gets the logit scale * log(p[i]) + biases[i] + weights[i] . hidden.
struct Correction {
  double scale = 1;
  std::vector<double> biases;  // Empty for none.
  std::vector<float> weights;  // [outcomes, hidden size]; empty for none.

  // "temperature", "bias" or "head".
  const char* Method() const;
  // `hidden` must be of the weights' width, if there are any.
  std::vector<double> Apply(std::span<const double> probabilities,
                            std::span<const float> hidden) const;
};

// What a calibration makes of one answer. The outcomes are in the order of the question asked.
struct Decision {
  std::vector<double> probabilities;
  std::vector<size_t> prediction_set;  // Empty for none.
  std::optional<bool> abstain;
  bool unfamiliar = false;  // If so, it abstains.
  std::optional<bool> meets_threshold;
  bool probed = false;
};

// Its outcomes are in the order of Question::ByName(), as are those of the correction. Its
// `listing` is the order that it was fitted in, if that differs and the format may keep it.
struct QuestionCalibration {
  Question question;
  // Whether it stands for every question of this id and these outcomes whose instructions begin so.
  bool by_prefix = false;
  int cases = 0;
  Correction correction;
  int hidden_percent = 0;           // Positive if it has weights or a familiarity.
  std::optional<double> set_floor;  // The least probability of an outcome in the prediction set.
  std::optional<double> threshold;
  std::optional<double> answer_floor;  // It abstains if the highest probability is below this.
  std::optional<Familiarity> familiarity;
  std::optional<Correction> probe;  // On the state's mean hidden state. Its scale is 0.
  // It corrects what `probe` gives, by the hidden state where the question ends.
  std::optional<Correction> question_probe;

  // For a question that it matches. INTERNAL if the hidden state does not fit.
  absl::StatusOr<Decision> Decide(const Question& asked, std::span<const double> probabilities,
                                  std::span<const float> hidden, bool blank_state) const;
};

// When the probes of a set answer, and when they leave a question to the full reading.
struct Cascade {
  int depth_percent = 0;
  double floor = 0;  // For the highest probability.
  Familiarity familiarity;
  double max_loss = 0;        // What the floors were chosen for.
  double question_floor = 2;  // As `floor`, for the question probes.

  // Whether its probes may answer about this state. INTERNAL if `mean` is of another width.
  absl::StatusOr<bool> Knows(std::span<const float> mean, bool blank_state) const;
  // For a state that it knows. It is nothing if the entry has no probe that is sure enough. The
  // question probe is tried second, and only if there is a `question_state`.
  std::optional<Decision> Decide(const QuestionCalibration& entry, const Question& asked,
                                 std::span<const float> mean,
                                 std::span<const float> question_state) const;
};

// What a calibration holds for.
struct Binding {
  static constexpr std::string_view kAnyDtype = "any";

  // `revision` is as a worker gives it, with the adapter's digest after a "+".
  static Binding Of(std::string_view name, std::string_view revision, std::string dtype,
                    int prompt_version);

  std::string model;  // Only for people: the revision identifies it.
  std::string revision;
  std::string adapter;  // Empty for none.
  std::string dtype;
  int prompt_version = 0;
  // A question that matches is read so.
  Layout layout = Layout::kStateFirst;
  int rotations = 1;
};

// One fit of a question set.
class Calibration {
 public:
  std::string name;  // Empty for none.
  Binding binding;
  StateShape states;
  // What the floors and thresholds were chosen for.
  std::optional<double> max_error, target_error, target_precision, target_recall;
  // For the questions that match no entry. A model is not equally bold about all kinds.
  std::map<Question::Kind, Correction> general;
  std::optional<Cascade> cascade;  // It is set if any entry has a probe.
  std::string digest;              // Of the file that it was read from.

  void Add(QuestionCalibration entry);
  // Whether any of it was fitted on labels, as a distilled set is not.
  bool HasLabels() const;
  // For messages: the name, or else the digest.
  const std::string& title() const { return name.empty() ? digest : name; }
  const std::vector<QuestionCalibration>& entries() const { return entries_; }

  // By content: the order of options never counts, and the id only for an entry `by_prefix`. Null
  // if none matches.
  const QuestionCalibration* Find(const Question& question) const;
  // INVALID_ARGUMENT says what differs in the model or its prompt format.
  absl::Status CheckFits(const Binding& served) const;

 private:
  std::vector<QuestionCalibration> entries_;
  std::multimap<std::string, size_t> by_outcomes_;
};

// The temperatures that ship with a measured model, if they hold for this binding. Otherwise empty.
std::map<Question::Kind, Correction> BuiltInTemperatures(const Binding& served);

// Equal for questions of one kind with the same outcomes, in whatever order.
std::string OutcomesKey(const Question& question);

// What a threshold is compared with: the probability of yes, or else the highest.
double ActingProbability(Question::Kind kind, std::span<const double> probabilities);

}  // namespace canvass
