#include "learn/calibrate/cascade.h"

#include <cmath>
#include <ranges>
#include <set>

#include "absl/strings/str_format.h"
#include "learn/calibrate/escalation.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

constexpr size_t kMaxFamiliarStates = 1000;
// An unfamiliar state is read in full, which takes as long as ten others.
constexpr double kUnfamiliarShare = 0.01;

// A question probe costs far less than the full reading, so a state probe that has one behind it
// must be surer: its odds must reach the floor's odds to this power. On nlupp's train states, 3 to
// 5 did about equally well.
constexpr double kStrictness = 4;

using Cases = std::span<const std::vector<CascadeCase>>;

// Each depth is tried, and the greatest again with question probes. These trials share the chance
// of 10% that the promise fails. The more questions there are, the likelier the last is to be
// chosen, and so the larger its share.
double RiskOf(const CascadeOptions& options, size_t questions, bool question_probes) {
  const auto depths = static_cast<double>(options.depth_percents.size());
  const double last = std::min(static_cast<double>(questions), 2 * depths);
  return 0.1 * (question_probes ? last : 1) / (depths + last);
}

// The probability whose odds are those of `probability` to that power.
double RaiseOdds(double probability, double power) {
  return probability >= 1 ? probability : 1 / (1 + std::pow(1 / probability - 1, power));
}

// One cascade, and what it does on states that it was not fitted on.
struct Trial {
  Cascade cascade;
  std::vector<FittedCorrection> probes, question_probes;
  std::vector<bool> familiar;  // For each state.
  // These two are shares of the answers.
  double escalated = 0;
  double lost = 0;
  double speed_up = 0;
};

class Trials {
 public:
  // The arguments must outlive this.
  Trials(const CascadeOptions& options, bool against_labels, const Readings& readings, Cases cases)
      : options_(options),
        against_labels_(against_labels),
        resumable_percent_(readings.resumable_percent),
        cases_(cases) {
    for (const CascadeCase& one : std::views::join(cases)) places_[one.reading->labelled] = 0;
    for (auto& [labelled, place] : places_) {
      place = states_.size();
      states_.push_back(&readings.states.at(labelled));
    }
  }

  size_t states() const { return states_.size(); }

  // `depth` is an index into the options' depths.
  Trial WithStateProbes(size_t depth) const {
    std::vector<std::span<const float>> means;
    means.reserve(states_.size());
    for (const StateReading* state : states_) means.emplace_back(state->means[depth]);
    Trial trial{{.depth_percent = options_.depth_percents[depth], .max_loss = *options_.max_loss}};
    trial.cascade.familiarity =
        Familiarity::Fit(means, kMaxFamiliarStates, kUnfamiliarShare, trial.familiar);
    std::vector<FitCases> questions;
    for (const std::vector<CascadeCase>& own : cases_) {
      FitCases& question = questions.emplace_back();
      for (const CascadeCase& one : own)
        question.emplace_back(one.target).hidden = means[PlaceOf(one)];
    }
    trial.probes = FitHeads(questions, /*use_probabilities=*/false);
    Settle(trial);
    return trial;
  }

  // `trial` must be of the depth at which the questions' hidden states were read.
  Trial WithQuestionProbes(Trial trial) const {
    std::vector<FitCases> questions;
    for (size_t question = 0; question < cases_.size(); ++question) {
      FitCases& own = questions.emplace_back(trial.probes[question].held_out);
      for (size_t i = 0; i < own.size(); ++i)
        own[i].hidden = cases_[question][i].reading->question_state;
    }
    trial.question_probes = FitHeads(questions, /*use_probabilities=*/true);
    Settle(trial);
    return trial;
  }

 private:
  size_t PlaceOf(const CascadeCase& one) const { return places_.at(one.reading->labelled); }

  ProbedAnswer Probe(const Trial& trial, size_t question, size_t i) const {
    const CascadeCase& one = cases_[question][i];
    const bool full_misses = one.full_answer != one.target.label;
    const auto guess = [&](const FittedCorrection& probe) {
      const std::vector<double>& probabilities = probe.held_out[i].probabilities;
      return ProbedAnswer::Guess{
          std::ranges::max(probabilities),
          Likeliest(probabilities) != one.target.label && !(against_labels_ && full_misses)};
    };
    ProbedAnswer answer{.lost_if_escalated = full_misses && !against_labels_};
    if (!trial.familiar[PlaceOf(one)]) return answer;
    answer.of_state = guess(trial.probes[question]);
    if (trial.question_probes.empty()) return answer;
    answer.of_state.confidence = RaiseOdds(answer.of_state.confidence, 1 / kStrictness);
    answer.of_question = guess(trial.question_probes[question]);
    return answer;
  }

  // Chooses the floors, and fills in what they lead to.
  void Settle(Trial& trial) const {
    std::vector<ProbedState> probed(states_.size());
    std::vector<std::vector<int>> question_tokens(states_.size());
    for (size_t question = 0; question < cases_.size(); ++question) {
      for (size_t i = 0; i < cases_[question].size(); ++i) {
        const CascadeCase& one = cases_[question][i];
        probed[PlaceOf(one)].push_back(Probe(trial, question, i));
        question_tokens[PlaceOf(one)].push_back(one.reading->question_tokens);
      }
    }
    // If no floor keeps the promise, every answer is escalated, and so nothing is saved.
    const double risk = RiskOf(options_, cases_.size(), !trial.question_probes.empty());
    const double floor = FindProbeFloor(probed, *options_.max_loss, risk).value_or(2);
    trial.cascade.floor = floor;
    if (!trial.question_probes.empty()) {
      trial.cascade.floor = RaiseOdds(floor, kStrictness);
      trial.cascade.question_floor = floor;
    }
    trial.lost = LossAt(probed, floor);
    Price(probed, question_tokens, floor, trial);
  }

  // It goes by tokens times layers.
  void Price(std::span<const ProbedState> probed, std::span<const std::vector<int>> question_tokens,
             double floor, Trial& trial) const {
    const double depth = trial.cascade.depth_percent / 100.0;
    const double resumed_depth = trial.cascade.depth_percent <= resumable_percent_ ? depth : 0;
    double full = 0;
    double spent = 0;
    trial.escalated = 0;
    for (size_t place = 0; place < states_.size(); ++place) {
      const int state_tokens = states_[place]->state_tokens;
      int probed_tokens = state_tokens;
      int resumed_tokens = state_tokens;
      double share = 0;
      for (size_t i = 0; i < probed[place].size(); ++i) {
        const ProbedAnswer& answer = probed[place][i];
        if (answer.of_state.confidence >= floor) continue;
        const int own_tokens = answer.of_question.confidence > 0 ? question_tokens[place][i] : 0;
        probed_tokens += own_tokens;
        if (answer.of_question.confidence >= floor) continue;
        resumed_tokens += own_tokens;
        share += 1 / static_cast<double>(probed[place].size());
      }
      const double tokens = std::max(states_[place]->computed_tokens, state_tokens);
      full += tokens;
      spent += probed_tokens * depth;
      if (share > 0)
        spent += state_tokens + share * (tokens - state_tokens) - resumed_tokens * resumed_depth;
      trial.escalated += share / static_cast<double>(states_.size());
    }
    trial.speed_up = full / spent;
  }

  const CascadeOptions& options_;
  bool against_labels_;
  int resumable_percent_;
  Cases cases_;
  std::map<const LabelledCase*, size_t> places_;  // In `states_`.
  std::vector<const StateReading*> states_;
};

// The share of the answers that differ from the teacher's even if every one is escalated.
double FullDisagreement(Cases cases) {
  double differing = 0;
  double count = 0;
  for (const CascadeCase& one : std::views::join(cases)) {
    differing += one.full_answer != one.target.label ? 1 : 0;
    ++count;
  }
  return differing / count;
}

}  // namespace

absl::Status CascadeOptions::CheckEnough(std::span<const LabelledCase> cases) const {
  if (!max_loss) return absl::OkStatus();
  const size_t questions = cases[0].questions.size();
  const double risk = RiskOf(*this, questions, /*question_probes=*/true);
  const int needed = std::max(20, StatesNeeded(questions, *max_loss, risk));
  std::set<std::string> states;
  for (const LabelledCase& labelled : cases) states.insert(labelled.StateKey());
  if (std::ssize(states) >= needed) return absl::OkStatus();
  return Invalid("a bound of ", *max_loss, " needs at least ", needed,
                 " different states, and pays with three times as many; there are ", states.size());
}

absl::StatusOr<std::string> FitCascade(const CascadeOptions& options, bool against_labels,
                                       const Readings& readings,
                                       std::span<const std::vector<CascadeCase>> cases,
                                       std::span<QuestionCalibration> entries,
                                       Calibration& calibration) {
  if (const double least = FullDisagreement(cases); !against_labels && least >= *options.max_loss) {
    return Invalid(absl::StrFormat(
        "even the full reading differs from the teacher on %.1f%% of the answers, so "
        "--max-disagreement must be above that",
        100 * least));
  }
  const Trials trials(options, against_labels, readings, cases);
  const char* loss = against_labels ? "lost" : "differ";
  std::string report =
      absl::StrFormat("depth  %-19s  escalated  %6s  speed-up\n", "probes of", loss);
  std::optional<Trial> best;
  const auto consider = [&](const Trial& trial) {
    absl::StrAppendFormat(&report, "%4d%%  %-19s  %8.1f%%  %5.1f%%  %7.1f×\n",
                          trial.cascade.depth_percent,
                          trial.question_probes.empty() ? "state" : "state and questions",
                          100 * trial.escalated, 100 * trial.lost, trial.speed_up);
    if (trial.speed_up > (best ? best->speed_up : 1)) best = trial;
  };
  const bool questions_read = std::ranges::none_of(
      std::views::join(cases), [](const auto& one) { return one.reading->question_state.empty(); });
  const std::vector<int>& depths = options.depth_percents;
  const size_t deepest = std::ranges::max_element(depths) - depths.begin();
  for (size_t depth = 0; depth < depths.size(); ++depth) {
    Trial trial = trials.WithStateProbes(depth);
    consider(trial);
    if (questions_read && depth == deepest) consider(trials.WithQuestionProbes(std::move(trial)));
  }
  if (!best) {
    return Invalid(
        "no probe saves work within that bound, so nothing is written; give more states "
        "or a looser bound\n",
        report.substr(0, report.size() - 1));
  }
  for (size_t i = 0; i < entries.size(); ++i) entries[i].probe = best->probes[i].correction;
  for (size_t i = 0; i < best->question_probes.size(); ++i)
    entries[i].question_probe = best->question_probes[i].correction;
  calibration.cascade = best->cascade;
  absl::StrAppendFormat(
      &report,
      "The probes read %d%% of the layers. The expected speed-up is %.1f×.\n"
      "With 90%% confidence, at most %g%% of the answers %s, going by %d held-out states.\n",
      best->cascade.depth_percent, best->speed_up, 100 * *options.max_loss,
      against_labels ? "are wrong where the full reading is right" : "differ from the teacher's",
      trials.states());
  return report;
}

}  // namespace canvass
