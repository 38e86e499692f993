// The models and the question sets that a caller may ask for, by name.
#pragma once

#include "scheduler/decision/question_sets.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {

// It is thread-safe.
class Catalog {
 public:
  using Model = std::shared_ptr<const ServedModel>;

  // All three must outlive this.
  Catalog(const WorkerPool& pool, const Aliases& aliases, const QuestionSetFiles& sets)
      : pool_(pool), aliases_(aliases), sets_(sets) {}

  std::shared_ptr<const QuestionSets> sets() const { return sets_.Get(); }

  // As WorkerPool::Find(), or PERMISSION_DENIED if the account is for other models.
  absl::StatusOr<Model> FindModel(const Account& account, const std::string& name) const;
  // The same, but one that the set named `set` fits, unless that is empty. So while a model is
  // rolled out, its requests stay with the revision that the set was fitted for.
  absl::StatusOr<Model> FindModel(const Account& account, const std::string& name,
                                  const QuestionSets& sets, const std::string& set) const;

  v1::ListModelsResponse List(const Account& account) const;

 private:
  bool MayUse(const Account& account, const ServedModel& model) const;
  void Describe(const Model& served, const QuestionSets& sets, v1::Model& model) const;

  const WorkerPool& pool_;
  const Aliases& aliases_;
  const QuestionSetFiles& sets_;
};

// The layout of a question that is asked with none.
Layout DefaultLayout(const ServedModel& model, const Prompter& prompter);

}  // namespace canvass
