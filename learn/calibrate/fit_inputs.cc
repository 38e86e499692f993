#include "learn/calibrate/fit_inputs.h"

#include "scheduler/prompt/prompt_format.h"

namespace canvass {

absl::Status CheckOneLayout(std::span<const LabelledCase> cases) {
  for (const LabelledCase& labelled : cases) {
    const v1::Options& own = labelled.request.options();
    const v1::Options& first = cases[0].request.options();
    if (own.layout() != first.layout() || own.rotations() != first.rotations())
      return Invalid("line ", labelled.line, " has another layout or rotations than line ",
                     cases[0].line, "; a calibration holds for one");
  }
  return absl::OkStatus();
}

absl::StatusOr<StateShape> ShapeStates(const std::string& file, std::span<LabelledCase> cases) {
  std::vector<const v1::Content*> states;
  states.reserve(cases.size());
  for (const LabelledCase& labelled : cases) states.push_back(&labelled.request.state());
  StateShape shape = StateShape::Of(states);
  CANVASS_RETURN_IF_ERROR(FitStates(shape, file, cases));
  return shape;
}

v1::Options RawReading(std::span<const int> mean_depth_percents) {
  v1::Options options;
  options.set_uncalibrated(true);
  options.set_consistency(v1::CONSISTENCY_EXACT);
  options.mutable_mean_depth_percents()->Add(mean_depth_percents.begin(),
                                             mean_depth_percents.end());
  return options;
}

FitCase InNameOrder(const CaseReading& reading) {
  FitCase one{.hidden = reading.hidden};
  for (const size_t outcome : reading.question().ByName()) {
    if (outcome == reading.label()) one.label = one.probabilities.size();
    one.probabilities.push_back(reading.probabilities[outcome]);
  }
  return one;
}

Question AsStored(Question question, const Binding& binding) {
  if (const std::vector<size_t> by_name = question.ByName();
      binding.prompt_version >= kFirstFileVersion && !std::ranges::is_sorted(by_name)) {
    question.listing.resize(by_name.size());
    for (size_t place = 0; place < by_name.size(); ++place)
      question.listing[by_name[place]] = place;
  }
  std::ranges::stable_sort(question.outcomes, {}, &Question::Outcome::name);
  return question;
}

}  // namespace canvass
