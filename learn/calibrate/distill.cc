#include "learn/calibrate/distill.h"

#include <set>

#include "absl/strings/match.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "learn/calibrate/fit_inputs.h"
#include "learn/calibrate/set_file.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

absl::Status CheckSameQuestions(std::span<const LabelledCase> cases) {
  const auto key = [](const Question& one) {
    return std::tuple(one.id, one.instructions, OutcomesKey(one));
  };
  for (const Question& question : cases[0].questions) {
    if (question.outcomes.size() < 2)
      return Invalid("question ", Quoted(question.id), " has one outcome, and needs no model");
  }
  for (const LabelledCase& labelled : cases) {
    if (!std::ranges::equal(labelled.questions, cases[0].questions, {}, key, key)) {
      return Invalid("line ", labelled.line, " has other questions than line ", cases[0].line,
                     "; probes are for questions that recur, so give --questions");
    }
  }
  return absl::OkStatus();
}

// A repeated state would be held out while its copy was fitted, and so flatter the probes.
void DropRepeats(std::vector<LabelledCase>& cases) {
  std::set<std::string> seen;
  const size_t dropped = std::erase_if(cases, [&](const LabelledCase& labelled) {
    return !seen.insert(labelled.StateKey()).second;
  });
  if (dropped > 0) Log(dropped, " states repeat earlier ones, and are left out");
}

absl::StatusOr<Readings> AskTeacher(const DistillOptions& options,
                                    std::span<const LabelledCase> cases) {
  ReadingOptions reading{options.reading.cases, options.reading.concurrency,
                         options.reading.replies_path};
  (absl::StrContains(options.teacher, "://") ? reading.url : reading.client.server) =
      options.teacher;
  reading.client.connection = options.teacher_connection;
  return Within("--teacher", ReadAnswers(reading, cases, {}));
}

// Each question's cases, for the states that both models have answered.
std::vector<std::vector<CascadeCase>> Pair(const Readings& own, const Readings& teacher) {
  std::map<std::pair<const LabelledCase*, size_t>, const CaseReading*> taught;
  for (const CaseReading& reading : teacher.answers)
    taught[{reading.labelled, reading.index}] = &reading;
  std::vector<std::vector<CascadeCase>> cases(own.answers[0].labelled->questions.size());
  for (const CaseReading& reading : own.answers) {
    const auto found = taught.find({reading.labelled, reading.index});
    if (found == taught.end()) continue;
    FitCase target = InNameOrder(*found->second);
    target.teacher = target.probabilities;
    target.label = Likeliest(target.teacher);
    cases[reading.index].push_back(
        {&reading, std::move(target), Likeliest(InNameOrder(reading).probabilities)});
  }
  return cases;
}

}  // namespace

absl::Status RunDistill(const DistillOptions& options) {
  ReadingOptions reading = options.reading;
  reading.cases.unlabelled = true;
  CANVASS_ASSIGN_OR_RETURN(std::vector<LabelledCase> cases,
                           ReadCases(reading.cases, reading.Limits()));
  cases = SampleCases(std::move(cases), reading.cases);
  CANVASS_RETURN_IF_ERROR(CheckSameQuestions(cases));
  CANVASS_RETURN_IF_ERROR(CheckOneLayout(cases));
  Calibration calibration;
  CANVASS_ASSIGN_OR_RETURN(calibration.states, ShapeStates(reading.cases.input.path, cases));
  DropRepeats(cases);
  CANVASS_RETURN_IF_ERROR(options.cascade.CheckEnough(cases));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Calibration> earlier,
                           ReadOwnFits(options.output_path, options.name, cases));
  if (std::ranges::any_of(earlier, &Calibration::HasLabels)) {
    return Invalid(options.output_path,
                   " was fitted on labels, which would be lost; give -o another "
                   "path, or add probes with `canvass calibrate --max-loss`");
  }

  std::optional<Readings> teacher;
  if (!options.teacher.empty()) {
    CANVASS_ASSIGN_OR_RETURN(teacher, AskTeacher(options, cases));
  }
  CANVASS_ASSIGN_OR_RETURN(Readings own,
                           ReadAnswers(reading, cases, RawReading(options.cascade.depth_percents)));
  calibration.name = options.name;
  calibration.binding = own.binding;

  // An escalated question gets the answer that it would with no set.
  const auto built_in = BuiltInTemperatures(own.binding);
  for (CaseReading& one : own.answers) {
    if (!built_in.empty())
      one.probabilities = built_in.at(one.question().kind).Apply(one.probabilities, {});
  }
  const std::vector<std::vector<CascadeCase>> paired = Pair(own, teacher ? *teacher : own);
  std::vector<QuestionCalibration> entries;
  for (size_t i = 0; i < paired.size(); ++i) {
    const Question& question = cases[0].questions[i];
    QuestionCalibration& entry = entries.emplace_back(AsStored(question, own.binding));
    if (!built_in.empty()) entry.correction = built_in.at(question.kind);
  }
  if (paired[0].empty()) return Invalid("the model and its teacher answered no state in common");
  CANVASS_ASSIGN_OR_RETURN(
      const std::string report,
      FitCascade(options.cascade, /*against_labels=*/false, own, paired, entries, calibration));
  for (QuestionCalibration& entry : entries) calibration.Add(std::move(entry));
  if (teacher) own.refusals.Update(Within("--teacher", teacher->refusals));
  CANVASS_RETURN_IF_ERROR(WriteResult(
      options.output_path, FormatWithEarlierFit(calibration, earlier), own.refusals.ok()));
  CANVASS_RETURN_IF_ERROR(Print(report));
  return own.refusals;
}

}  // namespace canvass
