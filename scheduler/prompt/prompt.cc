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

Estimate ReadLevels(std::span<const LabelTree> levels, std::span<const float> logits) {
  Estimate estimate;
  double total = 0;
  for (const LabelTree& level : levels)
    total += estimate.probabilities.emplace_back(std::max(1e-300, level.Probabilities(logits)[0]));
  for (double& probability : estimate.probabilities) probability /= total;
  return estimate;
}

}  // namespace

Estimator::Estimator(const Prompt& prompt)
    : prompt_(prompt), ticket_of_logit_(prompt.tokens.logit_of_ticket.size()) {
  const std::vector<int>& logit_of_ticket = prompt.tokens.logit_of_ticket;
  for (int ticket = 0; ticket < std::ssize(logit_of_ticket); ++ticket)
    ticket_of_logit_[logit_of_ticket[ticket]] = ticket;
  for (const Prompt::Reading& reading : prompt.readings) {
    int& needed = logits_needed_.emplace_back();
    for (const LabelTree& labels : reading.labels)
      needed = std::max(needed, labels.LogitsNeeded(logit_of_ticket));
  }
}

void Estimator::AddLogits(std::span<const float> logits, int draws) {
  by_ticket_.resize(std::max(draws, 1));
  for (std::vector<float>& draw : by_ticket_) draw.resize(ticket_of_logit_.size());
  for (auto next = logits.begin();
       logits.end() - next >= std::ssize(by_ticket_) && num_logits_ < std::ssize(ticket_of_logit_);
       ++num_logits_) {
    for (std::vector<float>& draw : by_ticket_) draw[ticket_of_logit_[num_logits_]] = *next++;
  }
}

std::span<const float> Estimator::Extra(int ticket) const {
  if (ticket < 0 || prompt_.tokens.extra_of_ticket[ticket] >= std::ssize(extras_)) return {};
  return extras_[prompt_.tokens.extra_of_ticket[ticket]];
}

bool Estimator::Ready(size_t question) const {
  const Prompt::Reading& reading = prompt_.readings[question];
  return reading.labels.empty() ? !Extra(reading.hidden_ticket).empty()
                                : logits_needed_[question] <= num_logits_;
}

Estimate Estimator::Of(size_t question) const {
  const auto& [labels, outcomes, hidden_ticket, total_ticket, probe_ticket, probe_tokens,
               levels_apart] = prompt_.readings[question];
  Estimate estimate = labels.empty()
                          ? Estimate{std::vector(outcomes, 1 / static_cast<double>(outcomes))}
                      : levels_apart ? ReadLevels(labels, by_ticket_[0])
                                     : ReadLabels(labels, by_ticket_);
  estimate.hidden_state = Extra(hidden_ticket);
  estimate.question_state = Extra(probe_ticket);
  estimate.question_tokens = probe_tokens;
  for (const float total : Extra(total_ticket))
    estimate.label_mass = labels[0].Mass(by_ticket_[0], total);
  return estimate;
}

}  // namespace canvass
