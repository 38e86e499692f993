// Runs a pass in parts if it does not fit in memory whole.
#pragma once

#include <atomic>

#include "worker/models/model.h"

namespace canvass {

// After RESOURCE_EXHAUSTED it halves the pass between two segments, as often as that helps.
class SplittingModel final : public Model {
 public:
  // `model` must outlive this.
  explicit SplittingModel(Model& model) : model_(model) {}

  Limits limits() const override { return model_.limits(); }
  absl::StatusOr<PassOutput> Run(const Pass& pass) override;

  // Thread-safe.
  int64_t splits() const { return splits_; }

 private:
  absl::StatusOr<PassOutput> RunRange(const Pass& pass, int first, int end);

  Model& model_;
  std::atomic<int64_t> splits_ = 0;
};

}  // namespace canvass
