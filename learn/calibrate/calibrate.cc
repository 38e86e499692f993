#include "learn/calibrate/calibrate.h"

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/text/unicode.h"
#include "learn/calibrate/fit.h"
#include "learn/calibrate/set_file.h"
#include "learn/calibrate/thresholds.h"
#include "scheduler/prompt/prompt_format.h"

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
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const LabelledCase& labelled : cases) {
    for (const Question& question : labelled.questions)
      ++counts[{OutcomesKey(question), question.instructions}];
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

// Says why not.
bool CanFit(const QuestionGroup& group, int min_labels, std::set<std::string>& warnings) {
  std::set<std::string> labels;
  for (const auto& [labelled, i] : group.members)
    labels.insert(labelled->questions[i].NameOf(labelled->labels[i]));
  const size_t count = group.members.size();
  if (std::cmp_greater_equal(count, min_labels) && labels.size() > 1) return true;
  const std::string why = std::cmp_less(count, min_labels)
                              ? absl::StrCat("it has too few labels: ", count, ", and needs ",
                                             min_labels, " (see --min-labels)")
                              : "its labels are of a single class, " + Quoted(*labels.begin());
  const auto [warning, fresh] = warnings.insert(
      absl::StrCat("question ", Quoted(group.entry.question.id), " is skipped: ", why));
  if (fresh) Log(*warning);
  return false;
}

FitCase InNameOrder(const CaseReading& reading) {
  FitCase one{.hidden = reading.hidden};
  for (const size_t outcome : reading.question().ByName()) {
    if (outcome == reading.label()) one.label = one.probabilities.size();
    one.probabilities.push_back(reading.probabilities[outcome]);
  }
  return one;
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

// Gives the entry its familiarity and its floor for answering, and says what comes of them.
std::string AddAbstention(const CalibrateOptions& options, const FitCases& held_out,
                          size_t questions, QuestionCalibration& entry) {
  if (options.name.empty() && !options.max_error && !options.target_error) return "";
  std::vector<bool> familiar;
  if (!held_out[0].hidden.empty()) {
    std::vector<std::span<const float>> hidden;
    for (const FitCase& one : held_out) hidden.push_back(one.hidden);
    // Many questions keep fewer cases each, so that the file stays small.
    entry.familiarity =
        Familiarity::Fit(hidden, std::clamp<size_t>(2000 / questions, 64, 1000), familiar);
  }
  if (!options.max_error) return "";
  FitCases known;
  for (size_t i = 0; i < held_out.size(); ++i) {
    if (familiar.empty() || familiar[i]) known.push_back(held_out[i]);
  }
  const AnswerFloor found = FindAnswerFloor(known, *options.max_error);
  entry.answer_floor = found.floor;
  if (found.answered > 0)
    return absl::StrFormat("; it will answer about %.0f%%", 100.0 * found.answered / entry.cases);
  if (found.cases_needed == 0)
    return "; it will always abstain, since even its surer half is wrong too often";
  return absl::StrCat("; it will always abstain until it has about ",
                      found.cases_needed - std::ssize(known), " more labels");
}

// Returns a line about each.
std::string FitGroups(const CalibrateOptions& options, std::vector<QuestionGroup> groups,
                      std::span<const CaseReading> readings, Calibration& calibration) {
  std::map<std::pair<const LabelledCase*, size_t>, const CaseReading*> answered;
  for (const CaseReading& reading : readings)
    answered[{reading.labelled, reading.index}] = &reading;
  std::set<std::string> warnings;
  for (QuestionGroup& group : groups)
    std::erase_if(group.members, [&](const auto& member) { return !answered.contains(member); });
  std::erase_if(groups, [&](const QuestionGroup& group) {
    return !CanFit(group, options.min_labels, warnings);
  });

  std::vector<FitCases> cases(groups.size());
  std::map<std::string, std::vector<const FitCases*>> alike;
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const auto& member : groups[i].members)
      cases[i].push_back(InNameOrder(*answered.at(member)));
    alike[OutcomesKey(groups[i].entry.question)].push_back(&cases[i]);
  }
  std::map<std::string, FitPrior> priors;
  for (const auto& [outcomes, questions] : alike) priors[outcomes] = FitSharedPrior(questions);

  std::string summary;
  for (size_t i = 0; i < groups.size(); ++i) {
    QuestionCalibration& entry = groups[i].entry;
    const FittedCorrection fitted = FitCorrection(cases[i], priors[OutcomesKey(entry.question)]);
    if (const std::vector<size_t> by_name = entry.question.ByName();
        calibration.binding.prompt_version >= kFirstFileVersion &&
        !std::ranges::is_sorted(by_name)) {
      entry.question.listing.resize(by_name.size());
      for (size_t place = 0; place < by_name.size(); ++place)
        entry.question.listing[by_name[place]] = place;
    }
    std::ranges::stable_sort(entry.question.outcomes, {}, &Question::Outcome::name);
    entry.cases = static_cast<int>(cases[i].size());
    entry.correction = fitted.correction;
    const std::string abstention = AddAbstention(options, fitted.held_out, groups.size(), entry);
    if (entry.familiarity) {
      entry.familiarity->has_blank = std::ranges::any_of(groups[i].members, [](const auto& member) {
        return IsBlank(member.first->request.state());
      });
    }
    if (!entry.correction.weights.empty() || entry.familiarity)
      entry.hidden_percent = options.head_depth_percent;
    AddThresholds(options, fitted.held_out, entry);
    absl::StrAppendFormat(
        &summary, "%s: %s%s, from %d labels; held-out log loss %.3f → %.3f%s%s\n",
        entry.question.id, entry.correction.Method(),
        !entry.correction.weights.empty() && entry.correction.scale == 0 ? " that stops early" : "",
        entry.cases, MeanLogLoss(cases[i]), MeanLogLoss(fitted.held_out),
        entry.threshold ? absl::StrFormat("; threshold %.3f", *entry.threshold) : "", abstention);
    calibration.Add(std::move(entry));
  }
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

absl::Status CheckCases(std::span<const LabelledCase> cases) {
  for (const LabelledCase& labelled : cases) {
    const v1::Options& own = labelled.request.options();
    const v1::Options& first = cases[0].request.options();
    if (own.layout() != first.layout() || own.rotations() != first.rotations())
      return Invalid("line ", labelled.line, " has another layout or rotations than line ",
                     cases[0].line, "; a calibration holds for one");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCalibrate(const CalibrateOptions& options) {
  const ReadingOptions& reading = options.reading;
  CANVASS_ASSIGN_OR_RETURN(std::vector<LabelledCase> cases,
                           ReadCases(reading.cases, reading.Limits()));
  cases = SampleCases(std::move(cases), reading.cases);
  CANVASS_RETURN_IF_ERROR(CheckCases(cases));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Calibration> earlier,
                           ReadOwnFits(options.output_path, options.name, cases));
  std::vector<const v1::Content*> states;
  states.reserve(cases.size());
  for (const LabelledCase& labelled : cases) states.push_back(&labelled.request.state());
  const StateShape shape = options.general ? StateShape() : StateShape::Of(states);
  CANVASS_RETURN_IF_ERROR(FitStates(shape, reading.cases.input.path, cases));
  absl::Status nothing = Invalid("no question can be calibrated, so nothing is written");
  std::vector<QuestionGroup> groups;
  if (!options.general) {
    groups = GroupQuestions(cases, options.min_labels);
    std::set<std::string> warnings;
    std::erase_if(groups, [&](const QuestionGroup& group) {
      return !CanFit(group, options.min_labels, warnings);
    });
    if (groups.empty()) return nothing;
    std::set<std::string> ids;
    for (const QuestionGroup& group : groups) {
      if (const std::string& id = group.entry.question.id;
          !options.name.empty() && !ids.insert(id).second)
        return Invalid("the cases have two questions with the id ", Quoted(id),
                       ", and a named set needs one");
    }
  }

  v1::Options extra;
  extra.set_uncalibrated(true);
  extra.set_consistency(v1::CONSISTENCY_EXACT);
  extra.set_hidden_depth_percent(
      options.head_depth_percent);  // Even if general, so that --replies serves both.
  CANVASS_ASSIGN_OR_RETURN(const Readings readings, ReadAnswers(reading, cases, extra));

  Calibration calibration;
  calibration.name = options.name;
  calibration.binding = readings.binding;
  calibration.states = shape;
  calibration.max_error = options.max_error;
  calibration.target_error = options.target_error;
  calibration.target_precision = options.target_precision;
  calibration.target_recall = options.target_recall;
  const std::string summary =
      options.general ? FitGeneral(readings.answers, options.min_labels, calibration)
                      : FitGroups(options, std::move(groups), readings.answers, calibration);
  if (summary.empty()) return readings.refusals.ok() ? nothing : readings.refusals;
  CANVASS_RETURN_IF_ERROR(WriteResult(
      options.output_path, FormatWithEarlierFit(calibration, earlier), readings.refusals.ok()));
  CANVASS_RETURN_IF_ERROR(Print(summary));
  return readings.refusals;
}

}  // namespace canvass
