// Keeps a worker from answering with weights that are no longer those of its revision.
#pragma once

#include <sys/stat.h>

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "worker/models/model.h"

namespace canvass {

// What some files looked like at one time.
class FileStamps {
 public:
  void Add(std::span<const std::string> paths);

  // FAILED_PRECONDITION names a file that has since been written to. One that has been replaced by
  // another counts only with `replaced_too`, since a mapping of it keeps the old contents.
  absl::Status Check(bool replaced_too) const;

 private:
  std::vector<std::pair<std::string, struct stat>> stamps_;
};

// Some weights stay mapped from their files. If one of those is overwritten, this ends the process
// before the pass's results are used, and the next worker loads the new revision.
class WatchedWeights final : public Model {
 public:
  WatchedWeights(std::unique_ptr<Model> model, FileStamps stamps)
      : model_(std::move(model)), stamps_(std::move(stamps)) {}

  Limits limits() const override { return model_->limits(); }
  absl::StatusOr<PassOutput> Run(const Pass& pass) override;

 private:
  std::unique_ptr<Model> model_;
  FileStamps stamps_;
};

}  // namespace canvass
