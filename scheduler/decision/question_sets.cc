#include "scheduler/decision/question_sets.h"

#include <set>

#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "scheduler/decision/format.h"

namespace canvass {
namespace {

void AddLabel(const Question::Multi& own,
              google::protobuf::RepeatedPtrField<v1::Question>& questions) {
  auto question = std::ranges::find(questions, own.id, &v1::Question::id);
  if (question == questions.end()) {
    questions.Add()->set_id(own.id);
    question = std::prev(questions.end());
    question->mutable_instructions()->set_text(own.instructions);
  }
  v1::MultiQuestion& multi = *question->mutable_multi();
  v1::ChoiceOption& label = *multi.add_labels();
  label.set_name(own.label.name);
  label.mutable_description()->set_text(own.label.description);
  if (own.threshold) multi.set_threshold(*own.threshold);
  multi.set_min(own.min);
  if (own.max) multi.set_max(*own.max);
}

}  // namespace

Binding BindingOf(const ServedModel& model, int prompt_version) {
  return Binding::Of(BaseName(model.name(), model.id().adapter()), model.id().revision(),
                     model.id().dtype(), prompt_version);
}

absl::Status CheckModel(const Calibration& calibration, const ServedModel& model) {
  const int version = calibration.binding.prompt_version;
  CANVASS_RETURN_IF_ERROR(calibration.CheckFits(BindingOf(model, version)));
  return model.prompters->Find(version).status();
}

absl::StatusOr<const Prompter*> ChoosePrompter(const ServedModel& model,
                                               const Calibration* calibration, int version) {
  if (version == 0 && calibration != nullptr && CheckModel(*calibration, model).ok())
    version = calibration->binding.prompt_version;
  return model.prompters->Find(version == 0 ? model.info.tuned_with().prompt_version() : version);
}

absl::Status QuestionSets::CheckName(const std::string& name) const {
  std::set<std::string> names;
  for (const auto& fit : fits) names.insert(fit->name);
  names.erase("");
  if (names.contains(name)) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("there is no question set ", Quoted(name), " here; this server has ",
                   names.empty() ? "none with a name" : absl::StrJoin(names, ", ")));
}

const Calibration* QuestionSets::Named(const std::string& name, const ServedModel& model) const {
  for (const auto& fit : fits) {
    if (fit->name == name && CheckModel(*fit, model).ok()) return fit.get();
  }
  return nullptr;
}

const Calibration* QuestionSets::Matching(std::span<const Question> questions,
                                          const ServedModel& model) const {
  const Calibration* best = nullptr;
  std::tuple<ptrdiff_t, bool> best_rank;
  for (const auto& fit : fits) {
    const bool of_model = CheckModel(*fit, model).ok();
    const auto matches = [&](const Question& question) { return fit->Find(question) != nullptr; };
    const std::tuple rank(of_model ? std::ranges::count_if(questions, matches) : 0, of_model);
    if (std::get<0>(rank) == 0 && !fit->name.empty()) continue;
    if (best != nullptr && rank <= best_rank) continue;
    best = fit.get();
    best_rank = rank;
  }
  return best;
}

std::string QuestionSets::DigestsFor(const ServedModel& model) const {
  std::set<std::string> digests;
  for (const auto& fit : fits) {
    if (CheckModel(*fit, model).ok()) digests.insert(fit->digest);
  }
  return absl::StrJoin(digests, ",");
}

void AddQuestionsOf(const Calibration& set,
                    google::protobuf::RepeatedPtrField<v1::Question>& questions) {
  for (const QuestionCalibration& entry : set.entries()) {
    if (entry.by_prefix) continue;
    const Question& own = entry.question;
    if (own.multi) {
      AddLabel(*own.multi, questions);
      continue;
    }
    v1::Question& question = *questions.Add();
    question.set_id(own.id);
    question.mutable_instructions()->set_text(own.instructions);
    if (own.kind == Question::Kind::kYesNo) {
      question.mutable_yes_no()->mutable_if_yes()->set_text(own.outcomes[0].description);
      question.mutable_yes_no()->mutable_if_no()->set_text(own.outcomes[1].description);
    }
    for (const auto& [name, description] : own.outcomes) {
      if (own.kind == Question::Kind::kScore)
        question.mutable_score()->add_levels()->set_text(description);
      if (own.kind != Question::Kind::kChoice) continue;
      v1::ChoiceOption& option = *question.mutable_choice()->add_options();
      option.set_name(name);
      option.mutable_description()->set_text(description);
    }
  }
}

absl::Status QuestionSetFiles::CheckFits(
    std::span<const std::shared_ptr<const Calibration>> fits) const {
  absl::Status misfit;
  for (const auto& model : pool_.Models()) {
    for (const auto& fit : fits) {
      const absl::Status own = Within("set " + fit->title(), CheckModel(*fit, *model));
      if (own.ok()) return absl::OkStatus();
      misfit.Update(own);
    }
  }
  if (!required_ && !misfit.ok())
    Log("the calibration fits no model that is served: ", misfit.message());
  return required_ ? misfit : absl::OkStatus();
}

absl::Status QuestionSetFiles::CheckFits() const {
  std::map<std::string, std::vector<std::shared_ptr<const Calibration>>> by_file;
  const std::shared_ptr<const QuestionSets> sets = Get();
  for (const auto& fit : sets->fits) by_file[fit->digest].push_back(fit);
  for (const auto& [digest, fits] : by_file) CANVASS_RETURN_IF_ERROR(CheckFits(fits));
  return absl::OkStatus();
}

absl::Status QuestionSetFiles::Replace(const std::string& text, File& file) {
  CANVASS_ASSIGN_OR_RETURN(std::vector<Calibration> parsed, ParseCalibrations(text));
  std::vector<std::shared_ptr<const Calibration>> fits;
  fits.reserve(parsed.size());
  for (Calibration& fit : parsed)
    fits.push_back(std::make_shared<const Calibration>(std::move(fit)));
  for (const auto& [path, other] : files_) {
    if (&other != &file && !other.fits.empty() && !fits[0]->name.empty() &&
        other.fits[0]->name == fits[0]->name)
      return Invalid("the set ", fits[0]->name, " is in ", path, " too");
  }
  CANVASS_RETURN_IF_ERROR(CheckFits(fits));
  file.fits = std::move(fits);
  return absl::OkStatus();
}

absl::Status QuestionSetFiles::Scan(bool starting) {
  const std::vector<std::string> paths = CalibrationFiles(paths_);
  std::erase_if(files_,
                [&](const auto& file) { return std::ranges::count(paths, file.first) == 0; });
  const auto sets = std::make_shared<QuestionSets>();
  bool failed = false;
  for (const std::string& path : paths) {
    File& file = files_[path];
    if (!file.watch) {
      file.watch.emplace(path,
                         [this, &file](const std::string& text) { return Replace(text, file); });
      if (starting) CANVASS_RETURN_IF_ERROR(file.watch->Load());
    }
    file.watch->Poll();
    failed = failed || file.watch->failed();
    sets->fits.insert(sets->fits.end(), file.fits.begin(), file.fits.end());
  }
  failed_ = failed;
  if (sets->fits == Get()->fits) return absl::OkStatus();
  for (const auto& fit : sets->fits) sets->near_misses.Add(*fit);
  sets_ = sets;
  return absl::OkStatus();
}

}  // namespace canvass
