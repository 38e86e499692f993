#include "learn/eval/evaluation.h"

#include <algorithm>
#include <cmath>

namespace canvass {
namespace {

// For each question id, how often each outcome's name is its label.
using LabelCounts = std::map<std::string, std::map<std::string, double>>;

std::map<std::string, double> NotesOn(std::span<const CaseReading* const> readings) {
  std::map<std::string, std::pair<double, int>> sums;
  const auto add = [&](const char* name, double value) {
    sums[name] = {sums[name].first + value, sums[name].second + 1};
  };
  const bool any_probed = std::ranges::any_of(readings, &CaseReading::probed);
  for (const CaseReading* reading : readings) {
    if (any_probed) add("probed", reading->probed ? 1 : 0);
    if (reading->label_mass) add("outside_labels", 1 - *reading->label_mass);
    if (reading->disagreement) add("disagreement", *reading->disagreement);
    const std::vector<size_t>& set = reading->prediction_set;
    if (set.empty()) continue;
    add("coverage", static_cast<double>(std::ranges::count(set, reading->label())));
    add("set_size", static_cast<double>(set.size()));
    add("abstained", reading->abstain.value_or(set.size() > 1) ? 1 : 0);
  }
  std::map<std::string, double> notes;
  for (const auto& [name, sum] : sums) notes[name] = sum.first / sum.second;
  return notes;
}

QuestionScores ScoreSome(const Evaluation& evaluation, std::span<const size_t> which,
                         const LabelCounts& counts) {
  QuestionScores result{.answers = which.size()};
  std::vector<Judged> judged;
  std::vector<const CaseReading*> readings;
  for (const size_t i : which) {
    judged.push_back(evaluation.judged[i]);
    const CaseReading& reading = *readings.emplace_back(&evaluation.readings[i]);
    const auto& own = counts.at(reading.question().id);
    const std::string label = reading.question().NameOf(reading.label());
    const auto commonest =
        std::ranges::max_element(own, {}, [](const auto& entry) { return entry.second; });
    double total = 0;
    for (const auto& [name, count] : own) total += count;
    result.majority_accuracy += commonest->first == label ? 1 : 0;
    result.prior_log_loss -= std::log(own.at(label) / total);
  }
  result.majority_accuracy /= static_cast<double>(which.size());
  result.prior_log_loss /= static_cast<double>(which.size());
  result.scores = ScoreAnswers(judged);
  result.actions = ScoreActions(readings);
  result.notes = NotesOn(readings);
  return result;
}

}  // namespace

Evaluation Evaluate(std::string name, std::vector<CaseReading> readings,
                    std::span<const LabelledCase> file) {
  LabelCounts counts;
  for (const LabelledCase& labelled : file) {
    for (size_t i = 0; i < labelled.labels.size(); ++i)
      ++counts[labelled.questions[i].id][labelled.questions[i].NameOf(labelled.labels[i])];
  }

  Evaluation evaluation{std::move(name), std::move(readings)};
  std::map<std::pair<std::string, std::string>, int> classes;
  std::map<std::string, std::vector<size_t>> by_id;
  std::vector<std::string> ids;
  std::vector<size_t> all;
  for (const CaseReading& reading : evaluation.readings) {
    const Question& question = reading.question();
    Judged judged{reading.labelled->line, reading.probabilities, {}, reading.label()};
    for (int i = 0; i < std::ssize(question.outcomes); ++i) {
      const int next = Judged::kNo + 1 + static_cast<int>(classes.size());
      judged.classes.push_back(
          question.kind == Question::Kind::kYesNo
              ? i
              : classes.try_emplace({question.id, question.NameOf(i)}, next).first->second);
    }
    if (!by_id.contains(question.id)) ids.push_back(question.id);
    by_id[question.id].push_back(all.emplace_back(evaluation.judged.size()));
    evaluation.judged.push_back(std::move(judged));
  }
  for (const std::string& id : ids)
    evaluation.questions.emplace_back(ScoreSome(evaluation, by_id[id], counts)).id = id;
  evaluation.all = ScoreSome(evaluation, all, counts);
  return evaluation;
}

}  // namespace canvass
