#include "scheduler/decision/calibration.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_split.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/hub/revision.h"
#include "common/model/measured_models.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

// The likeliest outcome, and any other that reaches `floor`, likeliest first.
std::vector<size_t> PredictionSet(std::span<const double> probabilities, double floor) {
  std::vector<size_t> outcomes(probabilities.size());
  std::iota(outcomes.begin(), outcomes.end(), 0);
  std::ranges::stable_sort(outcomes, std::greater(), [&](size_t i) { return probabilities[i]; });
  while (outcomes.size() > 1 && probabilities[outcomes.back()] < floor) outcomes.pop_back();
  return outcomes;
}

}  // namespace

const char* Correction::Method() const {
  if (!weights.empty()) return "head";
  return biases.empty() ? "temperature" : "bias";
}

std::vector<double> Correction::Apply(std::span<const double> probabilities,
                                      std::span<const float> hidden) const {
  std::vector<double> logits;
  for (size_t i = 0; i < probabilities.size(); ++i) {
    double logit = scale * SafeLog(probabilities[i]) + (biases.empty() ? 0 : biases[i]);
    for (size_t j = 0; j < hidden.size() && !weights.empty(); ++j)
      logit += double{weights[i * hidden.size() + j]} * hidden[j];
    logits.push_back(logit);
  }
  ToProbabilities(logits);
  return logits;
}

absl::StatusOr<Decision> QuestionCalibration::Decide(const Question& asked,
                                                     std::span<const double> probabilities,
                                                     std::span<const float> hidden,
                                                     bool blank_state) const {
  if ((!correction.weights.empty() &&
       correction.weights.size() != hidden.size() * probabilities.size()) ||
      (familiarity && familiarity->mean.size() != hidden.size())) {
    return absl::InternalError(absl::StrCat("the calibration of question ", Quoted(asked.id),
                                            " does not fit a hidden state of ", hidden.size(),
                                            " numbers; upgrade the worker, or calibrate again"));
  }
  const std::vector<size_t> order = asked.ByName();
  std::vector<double> sorted(order.size());
  for (size_t i = 0; i < order.size(); ++i) sorted[i] = probabilities[order[i]];
  sorted = correction.Apply(sorted, hidden);
  Decision decision{std::vector<double>(order.size())};
  for (size_t i = 0; i < order.size(); ++i) decision.probabilities[order[i]] = sorted[i];

  if (set_floor) decision.prediction_set = PredictionSet(decision.probabilities, *set_floor);
  decision.unfamiliar =
      familiarity && (blank_state ? !familiarity->has_blank : !familiarity->Knows(hidden));
  if (set_floor || answer_floor || familiarity) {
    decision.abstain =
        decision.unfamiliar || decision.prediction_set.size() > 1 ||
        std::ranges::max(sorted) < std::max(set_floor.value_or(0), answer_floor.value_or(0));
  }
  if (threshold)
    decision.meets_threshold =
        !decision.unfamiliar && ActingProbability(asked.kind, decision.probabilities) >= *threshold;
  return decision;
}

absl::StatusOr<bool> Cascade::Knows(std::span<const float> mean, bool blank_state) const {
  if (mean.size() == familiarity.mean.size()) return !blank_state && familiarity.Knows(mean);
  return absl::InternalError(absl::StrCat("the set's probes do not fit a hidden state of ",
                                          mean.size(), " numbers; distill it again"));
}

std::optional<Decision> Cascade::Decide(const QuestionCalibration& entry, const Question& asked,
                                        std::span<const float> mean,
                                        std::span<const float> question_state) const {
  if (!entry.probe) return std::nullopt;
  const std::vector<size_t> order = asked.ByName();
  std::vector<double> sorted = entry.probe->Apply(std::vector(order.size(), 1.0), mean);
  if (std::ranges::max(sorted) < floor) {
    if (!entry.question_probe || question_state.size() != mean.size()) return std::nullopt;
    sorted = entry.question_probe->Apply(sorted, question_state);
    if (std::ranges::max(sorted) < question_floor) return std::nullopt;
  }
  Decision decision{.probabilities = sorted, .probed = true};
  for (size_t i = 0; i < order.size(); ++i) decision.probabilities[order[i]] = sorted[i];
  if (entry.familiarity) decision.abstain = false;
  return decision;
}

std::string OutcomesKey(const Question& question) {
  std::string key = absl::StrCat(static_cast<int>(question.kind), question.multi ? " label" : "");
  for (const size_t i : question.ByName()) {
    const auto& [name, description] = question.outcomes[i];
    absl::StrAppend(&key, " ", name.size(), " ", name, description.size(), " ", description);
  }
  return key;
}

Binding Binding::Of(std::string_view name, std::string_view revision, std::string dtype,
                    int prompt_version) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(revision, '+');
  return {std::string(name.substr(0, name.find('@'))), parts.first, parts.second, std::move(dtype),
          prompt_version};
}

void Calibration::Add(QuestionCalibration entry) {
  by_outcomes_.emplace(OutcomesKey(entry.question), entries_.size());
  entries_.push_back(std::move(entry));
}

bool Calibration::HasLabels() const {
  return !general.empty() ||
         std::ranges::any_of(entries_, [](const auto& entry) { return entry.cases > 0; });
}

const QuestionCalibration* Calibration::Find(const Question& question) const {
  const QuestionCalibration* found = nullptr;
  for (auto [at, end] = by_outcomes_.equal_range(OutcomesKey(question)); at != end; ++at) {
    const QuestionCalibration& entry = entries_[at->second];
    const std::string& own = entry.question.instructions;
    if (!entry.by_prefix && own == question.instructions) return &entry;
    if (entry.by_prefix && entry.question.id == question.id &&
        question.instructions.starts_with(own))
      found = &entry;
  }
  return found;
}

absl::Status Calibration::CheckFits(const Binding& served) const {
  if (!NamesRevision(binding.revision, served.revision)) {
    return Invalid("it was made for the model ", binding.model, " at revision ", binding.revision,
                   ", not for ", served.model, " at ", served.revision);
  }
  if (binding.dtype != served.dtype && binding.dtype != Binding::kAnyDtype) {
    return Invalid("it was made at the precision ", binding.dtype, ", not ", served.dtype,
                   " (see --dtype)");
  }
  if (binding.prompt_version != served.prompt_version) {
    return Invalid("it was made for version ", binding.prompt_version, " of the prompts, not ",
                   served.prompt_version, " (see --prompt-format)");
  }
  if (binding.adapter != served.adapter) {
    return Invalid("it was made with ",
                   binding.adapter.empty() ? "no adapter" : "the adapter " + binding.adapter,
                   ", and the model has ", served.adapter.empty() ? "none" : served.adapter,
                   " (see --adapter and --chat-template)");
  }
  return absl::OkStatus();
}

std::map<Question::Kind, Correction> BuiltInTemperatures(const Binding& served) {
  const MeasuredModel* measured = FindMeasuredModel(served.model);
  std::map<Question::Kind, Correction> corrections;
  if (measured == nullptr || measured->prompt_version != served.prompt_version ||
      !served.adapter.empty())
    return corrections;
  for (size_t kind = 0; kind < kKindNames.size(); ++kind)
    corrections[static_cast<Question::Kind>(kind)].scale = 1 / measured->temperatures[kind];
  return corrections;
}

double ActingProbability(Question::Kind kind, std::span<const double> probabilities) {
  return kind == Question::Kind::kYesNo ? probabilities[0] : std::ranges::max(probabilities);
}

}  // namespace canvass
