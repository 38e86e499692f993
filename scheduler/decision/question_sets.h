// The scheduler's calibration files, and the choice among them for one request.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/watched_file.h"
#include "scheduler/decision/near_miss.h"
#include "scheduler/dispatch/worker_pool.h"
#include "scheduler/prompt/prompters.h"

namespace canvass {

Binding BindingOf(const ServedModel& model, int prompt_version);
// Whether the model is the calibration's, and can be read in its format.
absl::Status CheckModel(const Calibration& calibration, const ServedModel& model);

// The prompter for the format `version`. If that is 0, it is for the format of `calibration` if
// that is of this model, or else for the adapter's or the server's. `calibration` may be null.
absl::StatusOr<const Prompter*> ChoosePrompter(const ServedModel& model,
                                               const Calibration* calibration, int version = 0);

// All the fits at one moment, in the order of their files.
struct QuestionSets {
  std::vector<std::shared_ptr<const Calibration>> fits;
  NearMisses near_misses;

  // NOT_FOUND, with the names that there are, if no set has this one.
  absl::Status CheckName(const std::string& name) const;
  // The first fit of that name for that model, or null.
  const Calibration* Named(const std::string& name, const ServedModel& model) const;
  // The model's fit that matches the most questions. If none matches any, it is the first that has
  // no name, whose format and general temperatures then apply. It may be null, or of another model.
  const Calibration* Matching(std::span<const Question> questions, const ServedModel& model) const;
  // With commas between them.
  std::string DigestsFor(const ServedModel& model) const;
};

// Those that a request with no questions of its own is asked.
void AddQuestionsOf(const Calibration& set,
                    google::protobuf::RepeatedPtrField<v1::Question>& questions);

// Keeps the sets in step with their files. A file that is at fault keeps its earlier fits, and
// holds no other back. Only Get(), CheckFits() and failed() are thread-safe.
class QuestionSetFiles {
 public:
  // If `required`, each file must fit one of the pool's models, once there is any. `pool` must
  // outlive this.
  QuestionSetFiles(std::vector<std::string> paths, const WorkerPool& pool, bool required)
      : paths_(std::move(paths)), pool_(pool), required_(required) {}

  absl::Status Load() { return Scan(/*starting=*/true); }
  void Poll() { Scan(/*starting=*/false).IgnoreError(); }
  // For when the first worker is ready. Unless that is required, a misfit is only logged.
  absl::Status CheckFits() const;

  std::shared_ptr<const QuestionSets> Get() const { return sets_; }
  bool failed() const { return failed_; }

 private:
  struct File {
    std::vector<std::shared_ptr<const Calibration>> fits;
    std::optional<WatchedFile> watch;
  };

  absl::Status Scan(bool starting);
  absl::Status Replace(const std::string& text, File& file);
  absl::Status CheckFits(std::span<const std::shared_ptr<const Calibration>> fits) const;

  const std::vector<std::string> paths_;
  const WorkerPool& pool_;
  const bool required_;
  std::map<std::string, File> files_;
  std::atomic<std::shared_ptr<const QuestionSets>> sets_{std::make_shared<QuestionSets>()};
  std::atomic<bool> failed_ = false;
};

}  // namespace canvass
