#include "scheduler/api/multi.h"

#include "absl/strings/str_cat.h"

namespace canvass {
namespace {

void AddToSummary(const v1::AnswerCalibration& label, v1::AnswerCalibration& all) {
  all.set_method(all.method().empty() || all.method() == label.method() ? label.method() : "mixed");
  if (label.has_abstain()) all.set_abstain(all.abstain() || label.abstain());
  if (label.abstain() && all.reason() != "unfamiliar") all.set_reason(label.reason());
  if (all.near_miss().empty()) all.set_near_miss(label.near_miss());
}

void Select(const Question::Multi& asked, v1::MultiAnswer& answer) {
  std::vector<const v1::Answer*> ranked;
  for (const v1::Answer& label : answer.labels()) ranked.push_back(&label);
  const auto holds = [&](const v1::Answer* label) {
    return label->calibration().has_threshold() && !asked.threshold
               ? label->calibration().meets_threshold()
               : label->yes_no().probability() >= answer.threshold();
  };
  const auto likeliest = [](const v1::Answer* label) {
    return std::pair<double, std::string_view>(-label->yes_no().probability(), label->id());
  };
  std::ranges::sort(ranked, {}, likeliest);
  const auto holding = std::ranges::stable_partition(ranked, holds).begin() - ranked.begin();
  const auto count = std::min<ptrdiff_t>(holding, asked.max.value_or(INT_MAX));
  const ptrdiff_t chosen = std::min(std::max<ptrdiff_t>(count, asked.min), std::ssize(ranked));
  std::ranges::sort(ranked.begin(), ranked.begin() + chosen, {}, likeliest);
  double confidence = 1;
  for (ptrdiff_t i = 0; i < std::ssize(ranked); ++i) {
    const double yes = ranked[i]->yes_no().probability();
    confidence *= i < chosen ? yes : 1 - yes;
    if (i < chosen) answer.add_selected(ranked[i]->id());
  }
  answer.set_set_confidence(confidence);
}

}  // namespace

// A format that has no wording for multi questions reads these instructions as those of any other.
Question LabelQuestion(Question::Multi multi) {
  const auto& [name, description] = multi.label;
  Question question{.id = absl::StrCat(multi.id, ".", name),
                    .instructions = absl::StrCat(
                        multi.instructions, multi.instructions.empty() ? "" : "\n",
                        "Does this apply? ", name, description.empty() ? "" : ": ", description),
                    .outcomes = {{}, {}}};
  question.multi = std::move(multi);
  return question;
}

size_t GroupSize(std::span<const Question> questions) {
  const std::optional<Question::Multi>& first = questions[0].multi;
  if (!first) return 1;
  const auto apart = [&](const Question& one) { return !one.multi || one.multi->id != first->id; };
  return std::ranges::find_if(questions, apart) - questions.begin();
}

v1::Answer JoinLabels(std::span<const Question> questions, std::vector<v1::Answer> labels) {
  const Question::Multi& asked = *questions[0].multi;
  v1::Answer answer;
  answer.set_id(asked.id);
  v1::MultiAnswer& multi = *answer.mutable_multi();
  multi.set_threshold(asked.threshold.value_or(0.5));
  for (size_t i = 0; i < labels.size(); ++i) {
    labels[i].set_id(questions[i].multi->label.name);
    if (labels[i].has_calibration())
      AddToSummary(labels[i].calibration(), *answer.mutable_calibration());
    *multi.add_labels() = std::move(labels[i]);
  }
  Select(asked, multi);
  return answer;
}

std::vector<const v1::Answer*> SplitLabels(const v1::AnswerResponse& response) {
  std::vector<const v1::Answer*> answers;
  for (const v1::Answer& answer : response.answers()) {
    if (!answer.has_multi()) answers.push_back(&answer);
    for (const v1::Answer& label : answer.multi().labels()) answers.push_back(&label);
  }
  return answers;
}

}  // namespace canvass
