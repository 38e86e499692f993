#include "scheduler/prompt/prompt.h"

#include <algorithm>
#include <cmath>

namespace canvass {
namespace {

// `draws` has each outcome's probability under each draw.
Estimate Average(const std::vector<std::vector<double>>& draws) {
  const auto count = static_cast<double>(draws.size());
  Estimate estimate;
  double most_squares = 0;
  for (size_t outcome = 0; outcome < draws[0].size(); ++outcome) {
    double sum = 0;
    double squares = 0;
    for (const auto& draw : draws) sum += draw[outcome];
    for (const auto& draw : draws) squares += std::pow(draw[outcome] - sum / count, 2);
    estimate.probabilities.push_back(sum / count);
    most_squares = std::max(most_squares, squares);
  }
  if (draws.size() > 1) estimate.standard_error = std::sqrt(most_squares / (count - 1) / count);
  return estimate;
}

// `readings` has each outcome's probability under each rotation.
Estimate AverageRotations(const std::vector<std::vector<double>>& readings) {
  Estimate estimate{.probabilities = Average(readings).probabilities, .disagreement = 0};
  for (const std::vector<double>& reading : readings) {
    for (size_t i = 0; i < reading.size(); ++i)
      *estimate.disagreement += std::abs(reading[i] - estimate.probabilities[i]) / 2 /
                                static_cast<double>(readings.size());
  }
  return estimate;
}

// `logits` has those of each draw, by ticket.
Estimate ReadLabels(std::span<const LabelTree> rotations,
                    const std::vector<std::vector<float>>& logits) {
  std::vector<std::vector<double>> readings;
  for (const LabelTree& labels : rotations) {
    std::vector<std::vector<double>> drawn;
    drawn.reserve(logits.size());
    for (const std::vector<float>& draw : logits) drawn.push_back(labels.Probabilities(draw));
    if (rotations.size() == 1) return Average(drawn);
    readings.push_back(Average(drawn).probabilities);
  }
  return AverageRotations(readings);
}

}  // namespace

std::vector<Estimate> Prompt::Estimates(std::span<const float> logits, int draws,
                                        std::span<const std::vector<float>> extras) const {
  const int known = static_cast<int>(logits.size()) / draws;
  std::vector<std::vector<float>> by_ticket(draws);
  for (int draw = 0; draw < draws; ++draw) {
    for (const int index : tokens.logit_of_ticket)
      by_ticket[draw].push_back(index < known ? logits[index * draws + draw] : 0);
  }
  const auto extra = [&](int ticket) -> std::span<const float> {
    if (ticket < 0 || tokens.extra_of_ticket[ticket] >= std::ssize(extras)) return {};
    return extras[tokens.extra_of_ticket[ticket]];
  };
  std::vector<Estimate> estimates;
  const auto awaited = [&](const LabelTree& labels) {
    return labels.LogitsNeeded(tokens.logit_of_ticket) > known;
  };
  for (const auto& [labels, outcomes, hidden_ticket, total_ticket] : readings) {
    Estimate& estimate = estimates.emplace_back();
    if (std::ranges::any_of(labels, awaited)) continue;
    if (!labels.empty()) estimate = ReadLabels(labels, by_ticket);
    estimate.hidden_state = extra(hidden_ticket);
    if (labels.empty() && !estimate.hidden_state.empty())
      estimate.probabilities.assign(outcomes, 1 / static_cast<double>(outcomes));
    for (const float total : extra(total_ticket))
      estimate.label_mass = labels[0].Mass(by_ticket[0], total);
  }
  return estimates;
}

}  // namespace canvass
