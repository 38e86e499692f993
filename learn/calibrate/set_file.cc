#include "learn/calibrate/set_file.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/status.h"
#include "scheduler/decision/format.h"

namespace canvass {

absl::StatusOr<std::vector<Calibration>> ReadOwnFits(const std::string& path,
                                                     const std::string& name,
                                                     std::span<const LabelledCase> cases) {
  std::vector<Calibration> fits;
  if (!IsStream(path)) fits = ReadCalibrations(path).value_or(fits);
  if (fits.empty()) return fits;
  const Calibration& held = fits[0];
  const auto is_asked = [&](const QuestionCalibration& entry) {
    return std::ranges::any_of(cases, [&](const LabelledCase& one) {
      return std::ranges::count(one.questions, entry.question.id, &Question::id) > 0;
    });
  };
  if (held.name.empty() ? held.entries().empty() || std::ranges::any_of(held.entries(), is_asked)
                        : held.name == name)
    return fits;
  return Invalid(
      path,
      held.name.empty() ? " holds a calibration of other questions" : " holds the set " + held.name,
      "; give -o another path, or delete it first. --calibration takes several files");
}

std::string FormatWithEarlierFit(const Calibration& fit, std::span<const Calibration> earlier) {
  for (const Calibration& other : earlier) {
    Binding in_its_format = fit.binding;
    in_its_format.prompt_version = other.binding.prompt_version;
    if (other.name.empty() || other.CheckFits(in_its_format).ok()) continue;
    Log("the set keeps its fit for ", other.binding.model, " at revision ", other.binding.revision);
    return FormatCalibration(fit, &other);
  }
  return FormatCalibration(fit);
}

}  // namespace canvass
