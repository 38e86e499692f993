#include "learn/eval/eval.h"

#include <set>
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "learn/eval/report.h"
#include "scheduler/api/messages.h"
#include "scheduler/decision/format.h"

namespace canvass {
namespace {

// How the scheduler would read the questions, with nothing applied.
v1::Options OptionsFor(const Calibration& calibration) {
  v1::Options options;
  options.set_uncalibrated(true);
  options.set_prompt_version(calibration.binding.prompt_version);
  options.set_consistency(v1::CONSISTENCY_EXACT);
  for (const QuestionCalibration& entry : calibration.entries()) {
    options.set_layout(LayoutNumber(calibration.binding.layout));
    options.set_rotations(calibration.binding.rotations);
    if (entry.hidden_percent > 0) options.set_hidden_depth_percent(entry.hidden_percent);
  }
  return options;
}

absl::StatusOr<std::vector<CaseReading>> Calibrated(const Calibration& calibration,
                                                    std::vector<CaseReading> readings) {
  const auto built_in = BuiltInTemperatures(calibration.binding);
  std::set<std::string> unmatched;
  for (CaseReading& reading : readings) {
    const QuestionCalibration* entry = calibration.Find(reading.question());
    if (entry != nullptr) {
      CANVASS_ASSIGN_OR_RETURN(
          reading.probabilities,
          entry->Apply(reading.question(), reading.probabilities, reading.hidden));
      if (entry->set_floor)
        reading.prediction_set = PredictionSet(reading.probabilities, *entry->set_floor);
    } else if (const auto general = calibration.general.find(reading.question().kind);
               general != calibration.general.end()) {
      reading.probabilities = general->second.Apply(reading.probabilities, {});
    } else {
      if (!built_in.empty())
        reading.probabilities =
            built_in.at(reading.question().kind).Apply(reading.probabilities, {});
      if (unmatched.insert(reading.question().id).second) {
        Log("question ", Quoted(reading.question().id),
            " matches nothing in the calibration, and stays uncalibrated");
      }
    }
  }
  return readings;
}

}  // namespace

absl::Status RunEval(const EvalOptions& options) {
  const ReadingOptions& reading = options.reading;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<LabelledCase> file,
                           ReadCases(reading.cases, reading.Limits()));
  const std::vector<LabelledCase> cases = SampleCases(file, reading.cases);
  std::optional<Calibration> calibration;
  if (!options.calibration_path.empty()) {
    CANVASS_ASSIGN_OR_RETURN(calibration, ReadCalibration(options.calibration_path));
  }
  v1::Options extra = calibration ? OptionsFor(*calibration) : v1::Options();
  if (const v1::Layout asked = cases[0].request.options().layout();
      asked != v1::LAYOUT_UNSPECIFIED && calibration && !calibration->entries().empty() &&
      asked != extra.layout())
    return Invalid("--calibration: it was made for another layout");
  extra.set_label_mass(true);
  CANVASS_ASSIGN_OR_RETURN(
      const Readings readings,
      ReadAnswers(reading, cases, extra, calibration ? &*calibration : nullptr));

  const bool raw = calibration || (reading.client.server.empty() && reading.url.empty() &&
                                   BuiltInTemperatures(readings.binding).empty());
  std::vector<Evaluation> evaluations = {Evaluate(raw ? "raw" : "served", readings.answers, file)};
  if (calibration) {
    CANVASS_ASSIGN_OR_RETURN(std::vector<CaseReading> calibrated,
                             Calibrated(*calibration, readings.answers));
    evaluations.push_back(Evaluate("calibrated", std::move(calibrated), file));
  }
  const std::string& model = readings.binding.model;
  CANVASS_RETURN_IF_ERROR(Print(options.json ? FormatEvaluationsAsJson(readings, evaluations)
                                             : FormatEvaluationsAsText(model, evaluations)));
  if (!options.report_path.empty()) {
    CANVASS_RETURN_IF_ERROR(WriteResult(
        options.report_path, FormatEvaluationsAsHtml(model, evaluations), readings.refusals.ok()));
  }
  return readings.refusals;
}

}  // namespace canvass
