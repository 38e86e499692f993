#include "learn/calibrate/calibrate.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/text/unicode.h"
#include "learn/calibrate/anchors.h"
#include "learn/calibrate/fit_inputs.h"
#include "learn/calibrate/set_file.h"
#include "learn/calibrate/thresholds.h"
#include "scheduler/decision/softmax.h"

namespace canvass {
namespace {

// The labelled questions that share one entry of the file.
struct QuestionGroup {
  QuestionCalibration entry;
  std::vector<std::pair<const LabelledCase*, size_t>> members;  // Each a case and its question.
};

std::string SharedStart(const std::string& first, const std::string& second) {
  std::string shared(first.begin(), std::ranges::mismatch(first, second).in1);
  while (!IsUtf8(shared)) shared.pop_back();
  return shared;
}

// By content. Questions too rare for that are joined by id, since their instructions may be a
// template that each case fills in.
std::vector<QuestionGroup> GroupQuestions(std::span<const LabelledCase> cases, int min_labels) {
  std::map<ContentKey, int> counts;
  for (const LabelledCase& labelled : cases) {
    for (const Question& question : labelled.questions) ++counts[ContentKeyOf(question)];
  }
  std::map<std::tuple<bool, std::string, std::string>, size_t> places;
  std::vector<QuestionGroup> groups;
  for (const LabelledCase& labelled : cases) {
    for (size_t i = 0; i < labelled.questions.size(); ++i) {
      const Question& question = labelled.questions[i];
      const std::string outcomes = OutcomesKey(question);
      const bool rare = counts[{outcomes, question.instructions}] < min_labels;
      const auto [place, fresh] = places.try_emplace(
          {rare, outcomes, rare ? question.id : question.instructions}, groups.size());
      if (fresh) groups.push_back({{question}});
      QuestionGroup& group = groups[place->second];
      group.members.emplace_back(&labelled, i);
      std::string& instructions = group.entry.question.instructions;
      group.entry.by_prefix = group.entry.by_prefix || instructions != question.instructions;
      instructions = SharedStart(instructions, question.instructions);
    }
  }
  return groups;
}

std::set<std::string> LabelsOf(const QuestionGroup& group) {
  std::set<std::string> labels;
  for (const auto& [labelled, i] : group.members)
    labels.insert(labelled->questions[i].NameOf(labelled->labels[i]));
  return labels;
}

// It says why. The labels of a multi question stay together, so that a set never lacks one.
void DropUnfit(std::vector<QuestionGroup>& groups, int min_labels) {
  std::set<std::string> varied_multis;
  for (const QuestionGroup& group : groups) {
    if (const auto& multi = group.entry.question.multi; multi && LabelsOf(group).size() > 1)
      varied_multis.insert(multi->id);
  }
  std::set<std::string> warnings;
  std::erase_if(groups, [&](const QuestionGroup& group) {
    const Question& question = group.entry.question;
    const std::set<std::string> labels = LabelsOf(group);
    const size_t count = group.members.size();
    const bool varied =
        labels.size() > 1 || (question.multi && varied_multis.contains(question.multi->id));
    if (std::cmp_greater_equal(count, min_labels) && varied) return false;
    const std::string why = std::cmp_less(count, min_labels)
                                ? absl::StrCat("it has too few labels: ", count, ", and needs ",
                                               min_labels, " (see --min-labels)")
                                : "its labels are of a single class, " + Quoted(*labels.begin());
    const auto [warning, fresh] =
        warnings.insert(absl::StrCat("question ", Quoted(question.id), " is skipped: ", why));
    if (fresh) Log(*warning);
    return true;
  });
}

void AddThresholds(const CalibrateOptions& options, const FitCases& held_out,
                   QuestionCalibration& entry) {
  const Question::Kind kind = entry.question.kind;
  const std::string name = "question " + Quoted(entry.question.id);
  if (options.target_error) entry.set_floor = SetFloor(held_out, *options.target_error);
  if (entry.set_floor == 0)
    Log(name, " has too few labels for that error rate, so it will always abstain");
  if (options.target_precision)
    entry.threshold = PrecisionThreshold(held_out, kind, *options.target_precision);
  if (options.target_recall)
    entry.threshold = RecallThreshold(held_out, kind, *options.target_recall);
  if ((options.target_precision || options.target_recall) && !entry.threshold)
    Log(name, " gets no threshold: none reaches the target");
}

// The share of the states like the labelled ones on which an answer abstains as unfamiliar.
constexpr double kUnfamiliarRate = 0.025;

// Gives the entry its familiarity and its floor for answering, and says what comes of them.
std::string AddAbstention(const CalibrateOptions& options, const FitCases& held_out,
                          size_t questions, QuestionCalibration& entry) {
  if (options.name.empty() && !options.max_error && !options.target_error) return "";
  std::vector<bool> familiar;
  if (!held_out[0].hidden.empty()) {
    std::vector<std::span<const float>> hidden;
    for (const FitCase& one : held_out) hidden.push_back(one.hidden);
    // Many questions keep fewer cases each, so that the file stays small.
    entry.familiarity = Familiarity::Fit(hidden, std::clamp<size_t>(2000 / questions, 64, 1000),
                                         kUnfamiliarRate, familiar);
  }
  if (!options.max_error) return "";
  FitCases known;
  for (size_t i = 0; i < held_out.size(); ++i) {
    if (familiar.empty() || familiar[i]) known.push_back(held_out[i]);
  }
  const AnswerFloor found = FindAnswerFloor(known, *options.max_error);
  entry.answer_floor = found.floor;
  if (found.answered > 0)
    return absl::StrFormat("; it will answer about %.0f%%",
                           100.0 * found.answered / static_cast<double>(held_out.size()));
  if (found.cases_needed == 0)
    return "; it will always abstain, since even its surer half is wrong too often";
  return absl::StrCat("; it will always abstain until it has about ",
                      found.cases_needed - std::ssize(known), " more labels");
}

// By case and question.
using Answered = std::map<std::pair<const LabelledCase*, size_t>, const CaseReading*>;

FitCases CasesOf(const QuestionGroup& group, const Answered& answered) {
  FitCases cases;
  std::map<std::pair<std::string, std::string>, size_t> originals;
  for (const auto& member : group.members) {
    const CaseReading& reading = *answered.at(member);
    const auto [original, fresh] = originals.try_emplace(
        {reading.labelled->StateKey(), reading.question().instructions}, cases.size());
    FitCase& one = cases.emplace_back(InNameOrder(reading));
    if (!fresh) one.repeat_of = original->second;
  }
  return cases;
}

std::string DescribeFit(const QuestionCalibration& entry, const FitCases& raw,
                        const FitCases& held_out, size_t states) {
  const bool stops_early = !entry.correction.weights.empty() && entry.correction.scale == 0;
  return absl::StrFormat(
      "%s: %s%s, from %d labels%s; held-out log loss %.3f → %.3f%s", entry.question.id,
      entry.correction.Method(), stops_early ? " that stops early" : "", entry.cases,
      states < raw.size() ? absl::StrCat(" of ", states, " different states") : "",
      MeanLogLoss(raw), MeanLogLoss(held_out),
      entry.threshold ? absl::StrFormat("; threshold %.3f", *entry.threshold) : "");
}

// Returns a line about each.
absl::StatusOr<std::string> FitGroups(const CalibrateOptions& options,
                                      std::vector<QuestionGroup> groups,
                                      std::span<const LabelledCase> anchors,
                                      const Readings& readings, Calibration& calibration) {
  Answered answered;
  for (const CaseReading& reading : readings.answers)
    answered[{reading.labelled, reading.index}] = &reading;
  for (QuestionGroup& group : groups)
    std::erase_if(group.members, [&](const auto& member) { return !answered.contains(member); });
  DropUnfit(groups, options.min_labels);
  std::map<ContentKey, FitCases> anchored;
  for (const LabelledCase& anchor : anchors) {
    if (const auto found = answered.find({&anchor, 0}); found != answered.end())
      anchored[ContentKeyOf(anchor.questions[0])].push_back(InNameOrder(*found->second));
  }

  std::vector<FitCases> cases(groups.size());
  std::map<std::string, std::vector<const FitCases*>> alike;
  for (size_t i = 0; i < groups.size(); ++i) {
    cases[i] = CasesOf(groups[i], answered);
    alike[OutcomesKey(groups[i].entry.question)].push_back(&cases[i]);
  }
  std::map<std::string, FitPrior> priors;
  for (const auto& [outcomes, questions] : alike) priors[outcomes] = FitSharedPrior(questions);

  std::string summary;
  std::vector<QuestionCalibration> entries;
  std::vector<std::vector<CascadeCase>> probed(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    QuestionCalibration& entry = groups[i].entry;
    const FittedCorrection fitted = FitCorrection(cases[i], priors[OutcomesKey(entry.question)],
                                                  anchored[ContentKeyOf(entry.question)]);
    entry.question = AsStored(entry.question, calibration.binding);
    entry.cases = static_cast<int>(cases[i].size());
    entry.correction = fitted.correction;
    FitCases independent = fitted.held_out;
    std::erase_if(independent, [](const FitCase& one) { return one.repeat_of.has_value(); });
    const std::string abstention = AddAbstention(options, independent, groups.size(), entry);
    if (entry.familiarity) {
      entry.familiarity->has_blank = std::ranges::any_of(groups[i].members, [](const auto& member) {
        return IsBlank(member.first->request.state());
      });
    }
    if (!entry.correction.weights.empty() || entry.familiarity)
      entry.hidden_percent = options.head_depth_percent;
    AddThresholds(options, independent, entry);
    absl::StrAppend(&summary, DescribeFit(entry, cases[i], fitted.held_out, independent.size()),
                    abstention, "\n");
    for (size_t j = 0; j < cases[i].size(); ++j) {
      if (cases[i][j].repeat_of) continue;
      probed[i].push_back({answered.at(groups[i].members[j]), cases[i][j],
                           Likeliest(fitted.held_out[j].probabilities)});
    }
    entries.push_back(std::move(entry));
  }
  if (options.cascade.max_loss && !entries.empty()) {
    CANVASS_ASSIGN_OR_RETURN(const std::string report,
                             FitCascade(options.cascade, /*against_labels=*/true, readings, probed,
                                        entries, calibration));
    summary += report;
  }
  for (QuestionCalibration& entry : entries) calibration.Add(std::move(entry));
  return summary;
}

std::string FitGeneral(std::span<const CaseReading> readings, int min_labels,
                       Calibration& calibration) {
  constexpr std::array kKinds = {"yes/no", "choice", "score"};
  std::map<Question::Kind, FitCases> by_kind;
  for (const CaseReading& reading : readings)
    by_kind[reading.question().kind].push_back(InNameOrder(reading));
  calibration.binding.dtype = Binding::kAnyDtype;
  std::string summary;
  for (const auto& [kind, cases] : by_kind) {
    const char* name = kKinds[static_cast<int>(kind)];
    if (std::ssize(cases) < min_labels) {
      Log(name, " questions are skipped: they have too few labels: ", cases.size(), ", and need ",
          min_labels);
      continue;
    }
    const double scale = calibration.general[kind].scale = FitScale(cases);
    absl::StrAppendFormat(&summary, "%s: a temperature of %.2f, from %d labels\n", name, 1 / scale,
                          cases.size());
  }
  return summary;
}

}  // namespace

absl::Status RunCalibrate(const CalibrateOptions& options) {
  const ReadingOptions& reading = options.reading;
  CANVASS_ASSIGN_OR_RETURN(std::vector<LabelledCase> cases,
                           ReadCases(reading.cases, reading.Limits()));
  cases = SampleCases(std::move(cases), reading.cases);
  CANVASS_RETURN_IF_ERROR(CheckOneLayout(cases));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Calibration> earlier,
                           ReadOwnFits(options.output_path, options.name, cases));
  StateShape shape;
  if (!options.general) {
    CANVASS_ASSIGN_OR_RETURN(shape, ShapeStates(reading.cases.input.path, cases));
  }
  CANVASS_RETURN_IF_ERROR(options.cascade.CheckEnough(cases));
  absl::Status nothing = Invalid("no question can be calibrated, so nothing is written");
  std::vector<QuestionGroup> groups;
  const size_t labelled = cases.size();
  if (!options.general) {
    if (options.head_depth_percent > 0)
      std::ranges::move(MakeAnchors(cases, options.min_labels), std::back_inserter(cases));
    groups = GroupQuestions(std::span(cases).first(labelled), options.min_labels);
    DropUnfit(groups, options.min_labels);
    if (groups.empty()) return nothing;
    std::set<std::string> ids;
    for (const QuestionGroup& group : groups) {
      if (group.entry.by_prefix && options.cascade.max_loss)
        return Invalid("question ", Quoted(group.entry.question.id),
                       " differs from case to case, and a probe reads only the state");
      if (const std::string& id = group.entry.question.id;
          !options.name.empty() && !ids.insert(id).second)
        return Invalid("the cases have two questions with the id ", Quoted(id),
                       ", and a named set needs one");
    }
  }

  v1::Options extra =
      RawReading(options.cascade.max_loss ? options.cascade.depth_percents : std::vector<int>());
  // It does so even if general, so that --replies serves both.
  extra.set_hidden_depth_percent(options.head_depth_percent);
  CANVASS_ASSIGN_OR_RETURN(const Readings readings, ReadAnswers(reading, cases, extra));

  Calibration calibration;
  calibration.name = options.name;
  calibration.binding = readings.binding;
  calibration.states = shape;
  calibration.max_error = options.max_error;
  calibration.target_error = options.target_error;
  calibration.target_precision = options.target_precision;
  calibration.target_recall = options.target_recall;
  CANVASS_ASSIGN_OR_RETURN(
      const std::string summary,
      options.general ? FitGeneral(readings.answers, options.min_labels, calibration)
                      : FitGroups(options, std::move(groups), std::span(cases).subspan(labelled),
                                  readings, calibration));
  if (summary.empty()) return readings.refusals.ok() ? nothing : readings.refusals;
  CANVASS_RETURN_IF_ERROR(WriteResult(
      options.output_path, FormatWithEarlierFit(calibration, earlier), readings.refusals.ok()));
  CANVASS_RETURN_IF_ERROR(Print(summary));
  return readings.refusals;
}

}  // namespace canvass
