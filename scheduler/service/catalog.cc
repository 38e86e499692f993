#include "scheduler/service/catalog.h"

#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "scheduler/api/messages.h"

namespace canvass {

Layout DefaultLayout(const ServedModel& model, const Prompter& prompter) {
  return LayoutOr(model.info.tuned_with().layout(), prompter.default_layout());
}

bool Catalog::MayUse(const Account& account, const ServedModel& model) const {
  return account.models.empty() ||
         std::ranges::any_of(account.models, [&](const std::string& name) {
           const std::string target = aliases_.Resolve(name);
           const Model usual = target.empty() ? pool_.Find("").value_or(nullptr) : nullptr;
           return model.HasName(usual == nullptr ? target : usual->name());
         });
}

absl::StatusOr<Catalog::Model> Catalog::FindModel(const Account& account,
                                                  const std::string& name) const {
  absl::StatusOr<Model> model = pool_.Find(aliases_.Resolve(name));
  if (model.ok() ? MayUse(account, **model)
                 : account.models.empty() || !absl::IsNotFound(model.status()))
    return model;
  return absl::PermissionDeniedError(
      absl::StrCat("this key may use only these models: ", absl::StrJoin(account.models, ", ")));
}

absl::StatusOr<Catalog::Model> Catalog::FindModel(const Account& account, const std::string& name,
                                                  const QuestionSets& sets,
                                                  const std::string& set) const {
  absl::StatusOr<Model> usual = FindModel(account, name);
  if (set.empty()) return usual;
  CANVASS_RETURN_IF_ERROR(sets.CheckName(set));
  if (usual.ok() && sets.Named(set, **usual) != nullptr) return usual;
  const auto suits = [&](const ServedModel& model) {
    return (MeansDefaultModel(name) || model.HasName(aliases_.Resolve(name))) &&
           MayUse(account, model) && sets.Named(set, model) != nullptr;
  };
  for (const Model& model : pool_.Models()) {
    if (suits(*model)) return model;
  }
  for (const auto& worker : pool_.Workers()) {
    if (const Model held = worker->state().model; held != nullptr && suits(*held))
      return NoWorker();
  }
  CANVASS_RETURN_IF_ERROR(usual.status());
  const Calibration& newest =
      **std::ranges::find(sets.fits, set, [](const auto& fit) { return fit->name; });
  return Within("set " + set, CheckModel(newest, **usual));
}

void Catalog::Describe(const Model& served, const QuestionSets& sets, v1::Model& model) const {
  model.set_name(served->name());
  model.set_adapter(served->id().adapter());
  model.set_revision(served->id().revision());
  model.set_model_type(served->info.model_type());
  model.set_dtype(served->id().dtype());
  model.set_max_tokens(served->max_tokens());
  const Prompter& prompter = *ChoosePrompter(*served, sets.Matching({}, *served)).value();
  model.set_prompt_version(prompter.format().version);
  model.set_rotations(served->info.rotations());
  model.set_resumable_depth_percent(served->info.resumable_depth_percent());
  model.set_layout(LayoutNumber(DefaultLayout(*served, prompter)));
  model.set_calibration(sets.DigestsFor(*served));
  for (const std::string& name : served->strategies) {
    if (name == PublicStrategy(name)) model.add_strategies(StrategyOf(name));
  }
  for (const auto& [alias, target] : aliases_.All()) {
    if (pool_.Find(target).value_or(nullptr) == served) model.add_aliases(alias);
  }
}

v1::ListModelsResponse Catalog::List(const Account& account) const {
  std::vector<Model> models = pool_.Models();
  std::erase_if(models, [&](const Model& model) { return !MayUse(account, *model); });
  std::ranges::stable_partition(models, [first = FindModel(account, "").value_or(nullptr)](
                                            const Model& model) { return model == first; });
  const std::shared_ptr<const QuestionSets> all = sets();
  v1::ListModelsResponse response;
  for (const Model& served : models) {
    Describe(served, *all, *response.add_models());
    for (const auto& fit : all->fits) {
      if (fit->name.empty() || all->Named(fit->name, *served) != fit.get()) continue;
      v1::QuestionSet& set = *response.add_sets();
      set.set_name(fit->name);
      set.set_digest(fit->digest);
      set.set_model(served->name());
      AddQuestionsOf(*fit, *set.mutable_questions());
      for (const StateShape::Field& field : fit->states.fields) set.add_state_fields(field.name);
    }
  }
  return response;
}

}  // namespace canvass
