#include "learn/eval/eval.h"

#include <set>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "learn/calibrate/fit_inputs.h"
#include "learn/eval/report.h"
#include "scheduler/api/messages.h"
#include "scheduler/decision/format.h"
#include "scheduler/decision/near_miss.h"

namespace canvass {
namespace {

// How the scheduler would read the questions, with nothing applied.
v1::Options OptionsFor(const Calibration& calibration) {
  v1::Options options = RawReading({});
  options.set_prompt_version(calibration.binding.prompt_version);
  for (const QuestionCalibration& entry : calibration.entries()) {
    options.set_layout(LayoutNumber(calibration.binding.layout));
    options.set_rotations(calibration.binding.rotations);
    if (entry.hidden_percent > 0) options.set_hidden_depth_percent(entry.hidden_percent);
  }
  if (calibration.cascade) options.add_mean_depth_percents(calibration.cascade->depth_percent);
  return options;
}

// The mean state of each case that the set's probes may answer about.
using ProbedMeans = std::map<const LabelledCase*, std::span<const float>>;

absl::StatusOr<ProbedMeans> FindProbedMeans(const Calibration& calibration, const Readings& raw) {
  ProbedMeans means;
  if (!calibration.cascade) return means;
  for (const auto& [labelled, read] : raw.states) {
    CANVASS_ASSIGN_OR_RETURN(
        const bool known,
        calibration.cascade->Knows(read.means[0], IsBlank(labelled->request.state())));
    if (known) means[labelled] = read.means[0];
  }
  return means;
}

// As the scheduler would decide.
absl::StatusOr<Decision> DecideOn(const Calibration& calibration, const QuestionCalibration& entry,
                                  const ProbedMeans& means, const CaseReading& reading) {
  if (const auto mean = means.find(reading.labelled); mean != means.end()) {
    if (const auto probed = calibration.cascade->Decide(entry, reading.question(), mean->second,
                                                        reading.question_state))
      return *probed;
  }
  const bool blank = IsBlank(reading.labelled->request.state());
  return entry.Decide(reading.question(), reading.probabilities, reading.hidden, blank);
}

absl::StatusOr<std::vector<CaseReading>> Calibrated(const Calibration& calibration,
                                                    const Readings& raw) {
  std::vector<CaseReading> readings = raw.answers;
  const auto built_in = BuiltInTemperatures(calibration.binding);
  CANVASS_ASSIGN_OR_RETURN(const ProbedMeans means, FindProbedMeans(calibration, raw));
  NearMisses near_misses;
  near_misses.Add(calibration);
  std::set<std::string> unmatched;
  for (CaseReading& reading : readings) {
    const QuestionCalibration* entry = calibration.Find(reading.question());
    if (entry != nullptr) {
      CANVASS_ASSIGN_OR_RETURN(static_cast<Decision&>(reading),
                               DecideOn(calibration, *entry, means, reading));
    } else if (const auto general = calibration.general.find(reading.question().kind);
               general != calibration.general.end()) {
      reading.probabilities = general->second.Apply(reading.probabilities, {});
    } else {
      if (!built_in.empty())
        reading.probabilities =
            built_in.at(reading.question().kind).Apply(reading.probabilities, {});
      if (unmatched.insert(reading.question().id).second) {
        const std::string miss = near_misses.Find(reading.question());
        Log("question ", Quoted(reading.question().id),
            " matches nothing in the calibration, and stays uncalibrated",
            miss.empty() ? "" : "; it resembles ", miss);
      }
    }
  }
  return readings;
}

// One model's answers to the cases. Its readings refer to its cases.
struct EvalRun {
  std::vector<LabelledCase> cases;
  Readings readings;
  std::vector<Evaluation> evaluations;  // The last is of what would be served.
};

// `file` is every case, sampled or not. Of a set's two fits, it takes the newer.
absl::Status Run(ReadingOptions reading, const std::string& calibration_path,
                 const std::vector<LabelledCase>& file, EvalRun& run) {
  reading.client.cluster.calibration_path = calibration_path;
  run.cases = SampleCases(file, reading.cases);
  std::optional<Calibration> calibration;
  if (!calibration_path.empty()) {
    CANVASS_ASSIGN_OR_RETURN(std::vector<Calibration> fits, ReadCalibrations(calibration_path));
    calibration = std::move(fits[0]);
    CANVASS_RETURN_IF_ERROR(Within(
        calibration_path, FitStates(calibration->states, reading.cases.input.path, run.cases)));
  }
  v1::Options extra = calibration ? OptionsFor(*calibration) : v1::Options();
  if (const v1::Layout asked = run.cases[0].request.options().layout();
      asked != v1::LAYOUT_UNSPECIFIED && calibration && !calibration->entries().empty() &&
      asked != extra.layout())
    return Invalid("--calibration: it was made for another layout");
  extra.set_label_mass(true);
  CANVASS_ASSIGN_OR_RETURN(
      run.readings, ReadAnswers(reading, run.cases, extra, calibration ? &*calibration : nullptr));

  const bool raw = calibration || (reading.client.server.empty() && reading.url.empty() &&
                                   BuiltInTemperatures(run.readings.binding).empty());
  run.evaluations = {Evaluate(raw ? "raw" : "served", run.readings.answers, file)};
  if (calibration) {
    CANVASS_ASSIGN_OR_RETURN(std::vector<CaseReading> calibrated,
                             Calibrated(*calibration, run.readings));
    run.evaluations.push_back(Evaluate("calibrated", std::move(calibrated), file));
  }
  return absl::OkStatus();
}

// Another set is read by its own model, unless --model names one. Another model takes no set.
absl::Status RunRival(const EvalOptions& options, const std::vector<LabelledCase>& file,
                      EvalRun& run) {
  ReadingOptions reading = options.reading;
  if (options.against.ends_with(".json")) return Run(reading, options.against, file, run);
  reading.client.cluster.worker.model = options.against;
  reading.client.cluster.worker.adapter = reading.client.cluster.worker.adapter_name = "";
  return Run(reading, "", file, run);
}

}  // namespace

absl::Status RunEval(const EvalOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(const std::vector<LabelledCase> file,
                           ReadCases(options.reading.cases, options.reading.Limits()));
  if (options.against.ends_with(".json"))
    CANVASS_RETURN_IF_ERROR(Within("--against", ReadCalibrations(options.against).status()));
  EvalRun run, rival;
  CANVASS_RETURN_IF_ERROR(Run(options.reading, options.calibration_path, file, run));
  absl::Status refusals = run.readings.refusals;
  std::optional<Comparison> comparison;
  if (!options.against.empty()) {
    CANVASS_RETURN_IF_ERROR(Within("--against", RunRival(options, file, rival)));
    comparison = Compare(run.evaluations.back(), rival.evaluations.back(), options.against);
    refusals.Update(Within("--against", rival.readings.refusals));
  }
  const std::string& model = run.readings.binding.model;
  CANVASS_RETURN_IF_ERROR(
      Print(options.json ? FormatEvaluationsAsJson(run.readings, run.evaluations, comparison)
                         : FormatEvaluationsAsText(model, run.evaluations, comparison)));
  if (!options.report_path.empty()) {
    CANVASS_RETURN_IF_ERROR(WriteResult(
        options.report_path, FormatEvaluationsAsHtml(model, run.evaluations), refusals.ok()));
  }
  return refusals;
}

}  // namespace canvass
