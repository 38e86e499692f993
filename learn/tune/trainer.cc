#include "learn/tune/trainer.h"

#include <unistd.h>

#include "absl/strings/str_format.h"
#include "common/base/file.h"
#include "common/base/json_fields.h"
#include "common/base/program.h"
#include "common/base/progress_bar.h"
#include "common/base/shuffle.h"

namespace canvass {
namespace {

constexpr int kCheckpointVersion = 1;
constexpr auto kSaveInterval = std::chrono::minutes(1);

class Trainer {
 public:
  explicit Trainer(const TuneJob& job)
      : job_(job),
        options_(job.options),
        path_(options_.output + kCheckpointFile),
        epoch_steps_((static_cast<int>(job.training.size()) - 1) / options_.batch_cases + 1),
        steps_(epoch_steps_ * options_.epochs) {}

  absl::Status Run() {
    CANVASS_RETURN_IF_ERROR(Resume());
    ProgressBar progress("tuning", steps_, absl::StrCat(steps_, " steps"));
    Clock::time_point next_save = Clock::now() + kSaveInterval;
    for (int taken = 1; step_ < steps_ && stale_epochs_ < options_.patience; ++taken) {
      progress.Show(step_);
      CANVASS_RETURN_IF_ERROR(TakeStep());
      if (step_ % epoch_steps_ == 0) {
        progress.Erase();
        CANVASS_RETURN_IF_ERROR(EndEpoch());
      }
      const bool interrupted = WaitForStop(std::chrono::milliseconds(0));
      const bool pausing = interrupted || taken == options_.stop_after;
      if (!pausing && Clock::now() < next_save) continue;
      CANVASS_RETURN_IF_ERROR(Save());
      next_save = Clock::now() + kSaveInterval;
      if (!pausing) continue;
      progress.Erase();
      Log("paused after step ", step_, " of ", steps_, "; the same command will go on");
      return interrupted ? absl::CancelledError("interrupted") : absl::OkStatus();
    }
    progress.Erase();
    unlink(path_.c_str());
    return Print(absl::StrCat(step_ < steps_ ? "stopped early; " : "", "the adapter of epoch ",
                              step_ / epoch_steps_ - stale_epochs_, " is in ", options_.output,
                              "\n"));
  }

 private:
  // Up for a tenth of the steps, and then down to nothing.
  double LearningRate() const {
    const double rising = std::ceil(steps_ / 10.0);
    return options_.learning_rate *
           std::min(step_ / rising, (steps_ + 1 - step_) / (steps_ + 1 - rising));
  }

  uint64_t SeedFor(int index) const {
    return static_cast<uint64_t>(options_.cases.seed) << 32 | static_cast<uint32_t>(index);
  }

  absl::Status TakeStep() {
    std::vector<const TuneExample*> order = job_.training;
    Shuffle(order, SeedFor(1 + step_ / epoch_steps_));
    const auto rest =
        std::span(order).subspan(static_cast<size_t>(step_ % epoch_steps_) * options_.batch_cases);
    ++step_;
    CANVASS_ASSIGN_OR_RETURN(
        const TuneScore score,
        job_.objective.Measure(job_.model,
                               rest.first(std::min<size_t>(rest.size(), options_.batch_cases)),
                               SeedFor(step_), /*learn=*/true));
    job_.model.Step(step_, LearningRate());
    epoch_loss_ += score.loss / epoch_steps_;
    return absl::OkStatus();
  }

  absl::Status EndEpoch() {
    std::string line =
        absl::StrFormat("epoch %d: loss %.4f", step_ / epoch_steps_, std::exchange(epoch_loss_, 0));
    if (!job_.validation.empty()) {
      CANVASS_ASSIGN_OR_RETURN(
          const TuneScore score,
          job_.objective.Measure(job_.model, job_.validation, SeedFor(0), /*learn=*/false));
      absl::StrAppendFormat(&line, ", held-out loss %.4f, held-out accuracy %.3f", score.loss,
                            score.accuracy);
      stale_epochs_ = score.loss < best_loss_ ? 0 : stale_epochs_ + 1;
      best_loss_ = std::min(best_loss_, score.loss);
    }
    CANVASS_RETURN_IF_ERROR(Print(line + "\n"));
    if (stale_epochs_ > 0) return absl::OkStatus();
    CANVASS_RETURN_IF_ERROR(Save());
    return WriteAdapter();
  }

  absl::Status WriteAdapter() const {
    if (!job_.chat_template.empty())
      CANVASS_RETURN_IF_ERROR(
          WriteFile(options_.output + kAdapterTemplateFile, job_.chat_template));
    CANVASS_RETURN_IF_ERROR(WriteFile(options_.output + kAdapterConfigFile,
                                      job_.model.AdapterConfig(job_.notes.model)));
    CANVASS_RETURN_IF_ERROR(
        WriteFile(options_.output + kAdapterNotesFile, FormatAdapterNotes(job_.notes)));
    return WriteFile(options_.output + kAdapterWeightsFile, job_.model.AdapterWeights());
  }

  absl::Status Save() const {
    const Json note = {{"format_version", kCheckpointVersion},
                       {"digest", job_.digest},
                       {"step", step_},
                       {"stale_epochs", stale_epochs_},
                       {"best_loss", best_loss_},
                       {"epoch_loss", epoch_loss_}};
    return WriteFile(path_, job_.model.Checkpoint(note.dump()));
  }

  absl::Status Resume() {
    const absl::StatusOr<std::string> file = ReadFile(path_);
    if (absl::IsNotFound(file.status())) return Save();
    CANVASS_RETURN_IF_ERROR(file.status());
    const Json note = ParseJson(CheckpointNote(*file)).value_or(Json());
    if (Member(note, "format_version") != kCheckpointVersion)
      return Invalid(path_, " is damaged or of a later release");
    if (Member(note, "digest") != job_.digest)
      return Invalid(
          path_,
          " is of a run with other cases, flags or model; name another folder, or delete this one");
    JsonFields fields;
    step_ = fields.Count(note, "step");
    stale_epochs_ = fields.Count(note, "stale_epochs");
    best_loss_ = fields.Number(note, "best_loss");
    epoch_loss_ = fields.Number(note, "epoch_loss");
    CANVASS_RETURN_IF_ERROR(Within(path_, fields.status()));
    CANVASS_ASSIGN_OR_RETURN(const StoredTensors tensors, MapSafetensors({{path_}}));
    Log("resuming after step ", step_);
    CANVASS_RETURN_IF_ERROR(Within(path_, job_.model.Restore(tensors)));
    return step_ > 0 && step_ % epoch_steps_ == 0 && stale_epochs_ == 0 ? WriteAdapter()
                                                                        : absl::OkStatus();
  }

  const TuneJob& job_;
  const TuneOptions& options_;
  const std::string path_;
  const int epoch_steps_;
  const int steps_;

  int step_ = 0;
  int stale_epochs_ = 0;  // Since the best.
  double best_loss_ = 1e9;
  double epoch_loss_ = 0;
};

}  // namespace

absl::Status Train(const TuneJob& job) { return Trainer(job).Run(); }

std::string PausedDigest(const std::string& folder) {
  const std::string file = ReadFile(folder + kCheckpointFile).value_or("");
  const Json note = ParseJson(CheckpointNote(file)).value_or(Json());
  return Member(note, "digest").is_string() ? Member(note, "digest").get<std::string>() : "";
}

}  // namespace canvass
