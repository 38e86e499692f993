#include "learn/calibrate/cascade.h"

#include <ranges>
#include <set>

#include "absl/strings/str_format.h"
#include "learn/calibrate/escalation.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

constexpr size_t kMaxFamiliarStates = 1000;

using States = std::map<const LabelledCase*, const StateReading*>;

// The depths share the chance of 10% that the promise fails.
double RiskOf(const CascadeOptions& options) {
  return 0.1 / static_cast<double>(options.depth_percents.size());
}

// The probes at one depth, and what they do on states that they were not fitted on.
struct DepthTrial {
  Cascade cascade;
  std::vector<FittedCorrection> probes;
  std::vector<ProbedState> states;  // In the order of the readings' states.
  double escalated = 0;             // The share of the answers.
  double speed_up = 0;
};

// It goes by tokens times layers. An escalation reads the state again.
void Price(const States& states, DepthTrial& trial) {
  double full = 0;
  double spent = 0;
  auto state = trial.states.begin();
  for (const auto& [labelled, read] : states) {
    const auto unsure = std::ranges::count_if(*state, [&](const ProbedAnswer& answer) {
      return answer.confidence < trial.cascade.floor;
    });
    const double share = static_cast<double>(unsure) / static_cast<double>(state++->size());
    const double tokens = std::max(read->computed_tokens, read->state_tokens);
    full += tokens;
    spent += read->state_tokens * trial.cascade.depth_percent / 100.0;
    if (unsure > 0) spent += read->state_tokens + share * (tokens - read->state_tokens);
    trial.escalated += share / static_cast<double>(trial.states.size());
  }
  trial.speed_up = full / spent;
}

DepthTrial TryDepth(const CascadeOptions& options, size_t depth, bool against_labels,
                    const States& states, std::span<const std::vector<CascadeCase>> cases) {
  std::map<const LabelledCase*, size_t> places;
  std::vector<std::span<const float>> means;
  for (const auto& [labelled, read] : states) {
    places[labelled] = means.size();
    means.emplace_back(read->means[depth]);
  }
  std::vector<bool> familiar;
  DepthTrial trial{{.depth_percent = options.depth_percents[depth],
                    .familiarity = Familiarity::Fit(means, kMaxFamiliarStates, familiar),
                    .max_loss = *options.max_loss}};
  std::vector<FitCases> questions;
  for (const std::vector<CascadeCase>& own : cases) {
    FitCases& question = questions.emplace_back();
    for (const CascadeCase& one : own)
      question.emplace_back(one.target).hidden = means[places.at(one.state)];
  }
  trial.probes = FitHeads(questions);
  trial.states.resize(means.size());
  for (size_t question = 0; question < cases.size(); ++question) {
    for (size_t i = 0; i < cases[question].size(); ++i) {
      const CascadeCase& one = cases[question][i];
      const std::vector<double>& probed = trial.probes[question].held_out[i].probabilities;
      const bool probe_misses = Likeliest(probed) != one.target.label;
      const bool full_misses = one.full_answer != one.target.label;
      const size_t place = places.at(one.state);
      trial.states[place].push_back({familiar[place] ? std::ranges::max(probed) : 0,
                                     probe_misses && !(against_labels && full_misses),
                                     full_misses && !against_labels});
    }
  }
  // If no floor keeps the promise, every answer is escalated, and so nothing is saved.
  trial.cascade.floor =
      FindProbeFloor(trial.states, *options.max_loss, RiskOf(options)).value_or(2);
  Price(states, trial);
  return trial;
}

// The share of the answers that differ from the teacher's even if every one is escalated.
double FullDisagreement(std::span<const std::vector<CascadeCase>> cases) {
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
  const int needed =
      std::max(20, StatesNeeded(cases[0].questions.size(), *max_loss, RiskOf(*this)));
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
  States answered;
  for (const CascadeCase& one : std::views::join(cases))
    answered[one.state] = &readings.states.at(one.state);
  const char* loss = against_labels ? "lost" : "differ";
  std::string report = absl::StrFormat("depth  escalated  %6s  speed-up\n", loss);
  std::optional<DepthTrial> best;
  for (size_t depth = 0; depth < options.depth_percents.size(); ++depth) {
    DepthTrial trial = TryDepth(options, depth, against_labels, answered, cases);
    absl::StrAppendFormat(&report, "%4d%%  %8.1f%%  %5.1f%%  %7.1f×\n", trial.cascade.depth_percent,
                          100 * trial.escalated, 100 * LossAt(trial.states, trial.cascade.floor),
                          trial.speed_up);
    if (trial.speed_up > (best ? best->speed_up : 1)) best = std::move(trial);
  }
  if (!best) {
    return Invalid(
        "no probe saves work within that bound, so nothing is written; give more states "
        "or a looser bound\n",
        report.substr(0, report.size() - 1));
  }
  for (size_t i = 0; i < entries.size(); ++i) entries[i].probe = best->probes[i].correction;
  calibration.cascade = best->cascade;
  absl::StrAppendFormat(
      &report,
      "The probes read %d%% of the layers. The expected speed-up is %.1f×.\n"
      "With 90%% confidence, at most %g%% of the answers %s, going by %d held-out states.\n",
      best->cascade.depth_percent, best->speed_up, 100 * *options.max_loss,
      against_labels ? "are wrong where the full reading is right" : "differ from the teacher's",
      best->states.size());
  return report;
}

}  // namespace canvass
