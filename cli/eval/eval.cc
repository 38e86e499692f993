#include "cli/eval/eval.h"

#include <set>
#include "cli/eval/report.h"
#include "common/file.h"
#include "common/log.h"
#include "common/quote.h"
#include "scheduler/calibration/format.h"

namespace canvass {
namespace {

// How the scheduler would read the questions, with nothing applied.
v1::Options OptionsFor(const Calibration& calibration) {
  v1::Options options;
  options.set_uncalibrated(true);
  options.set_consistency(v1::CONSISTENCY_EXACT);
  for (const QuestionCalibration& entry : calibration.entries()) {
    options.set_layout(calibration.binding.questions_first ? v1::LAYOUT_QUESTIONS_FIRST
                                                           : v1::LAYOUT_STATE_FIRST);
    options.set_rotations(calibration.binding.rotations);
    if (entry.hidden_percent > 0) options.set_hidden_depth_percent(entry.hidden_percent);
  }
  return options;
}

absl::StatusOr<std::vector<CaseReading>> Calibrated(const Calibration& calibration,
                                                    std::vector<CaseReading> readings) {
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
    } else if (unmatched.insert(reading.question().id).second) {
      Log("question ", Quoted(reading.question().id),
          " matches nothing in the calibration, and stays uncalibrated");
    }
  }
  return readings;
}

absl::StatusOr<std::optional<Calibration>> ReadCalibration(const std::string& path) {
  if (path.empty()) return std::nullopt;
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Calibration> calibration = ParseCalibration(text);
  CANVASS_RETURN_IF_ERROR(Within(path, calibration.status()));
  return *std::move(calibration);
}

}  // namespace

absl::Status RunEval(const EvalOptions& options) {
  const ReadingOptions& reading = options.reading;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<LabelledCase> file,
                           ReadCases(reading.cases.input, reading.Limits()));
  const std::vector<LabelledCase> cases = SampleCases(file, reading.cases);
  CANVASS_RETURN_IF_ERROR(CheckOutput(options.report_path, reading.cases.input));
  CANVASS_ASSIGN_OR_RETURN(const std::optional<Calibration> calibration,
                           ReadCalibration(options.calibration_path));
  v1::Options extra = calibration ? OptionsFor(*calibration) : v1::Options();
  if (const v1::Layout asked = cases[0].request.options().layout();
      asked != v1::LAYOUT_UNSPECIFIED && extra.layout() != v1::LAYOUT_UNSPECIFIED &&
      asked != extra.layout())
    return Invalid("--calibration: it was made for the other layout");
  extra.set_label_mass(true);
  CANVASS_ASSIGN_OR_RETURN(
      const Readings readings,
      ReadAnswers(reading, cases, extra, calibration ? &*calibration : nullptr));

  const bool own_model = reading.client.server.empty() && reading.url.empty();
  std::vector<Evaluation> evaluations = {
      Evaluate(own_model || calibration ? "raw" : "served", readings.answers, file)};
  if (calibration) {
    CANVASS_ASSIGN_OR_RETURN(std::vector<CaseReading> calibrated,
                             Calibrated(*calibration, readings.answers));
    evaluations.push_back(Evaluate("calibrated", std::move(calibrated), file));
  }
  const std::string& model = readings.binding.model;
  CANVASS_RETURN_IF_ERROR(Print(options.json ? FormatEvaluationsAsJson(model, evaluations)
                                             : FormatEvaluationsAsText(model, evaluations)));
  return options.report_path.empty()
             ? absl::OkStatus()
             : WriteFile(options.report_path, FormatEvaluationsAsHtml(model, evaluations));
}

}  // namespace canvass
