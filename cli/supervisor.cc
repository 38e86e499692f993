#include "cli/supervisor.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "common/gpus.h"
#include "common/hub/revision.h"
#include "common/program.h"
#include "common/status.h"
#include "scheduler/calibration/format.h"

namespace canvass {
namespace {

using namespace std::chrono_literals;

absl::StatusOr<std::string> MakeSocketFolder() {
  // A socket's whole path must fit in 108 bytes.
  const char* base = std::getenv("TMPDIR");
  const bool usable = base != nullptr && base[0] == '/' && std::string_view(base).size() < 70;
  std::string folder = absl::StrCat(usable ? base : "/tmp", "/canvass-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr)
    return absl::ErrnoToStatus(errno, "cannot create " + folder);
  return folder;
}

// The flags for the model and its precision.
absl::StatusOr<std::vector<std::string>> ModelFlags(const ClusterOptions& options) {
  std::string model = options.worker.model;
  std::string dtype = options.worker.dtype;
  if (!options.calibration_path.empty()) {
    CANVASS_ASSIGN_OR_RETURN(const Calibration calibration,
                             ReadCalibration(options.calibration_path));
    const Binding& binding = calibration.binding;
    if (model.empty() && !IsCommit(binding.revision))
      return Invalid(options.calibration_path, " was made for the folder ", binding.model,
                     "; give --model");
    if (model.empty()) model = binding.model + "@" + binding.revision;
    if (dtype == "auto" && binding.dtype != Binding::kAnyDtype) dtype = binding.dtype;
  }
  std::vector<std::string> flags = {"--dtype=" + dtype};
  if (!model.empty()) flags.push_back("--model=" + model);
  return flags;
}

}  // namespace

Supervisor::~Supervisor() {
  for (Child& child : children_) child.Stop(std::exchange(drain_, {}));
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

absl::Status Supervisor::Start(const ClusterOptions& options) {
  StopDescriptor();
  drain_ = FromSeconds(options.drain_seconds);
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> model_flags, ModelFlags(options));
  CANVASS_ASSIGN_OR_RETURN(folder_, MakeSocketFolder());
  std::vector<std::string> scheduler_flags = options.scheduler_flags;
  const int gpus = options.worker.device == "cpu" ? 0 : CountGpus().value_or(0);
  CANVASS_ASSIGN_OR_RETURN(auto placed, PlaceWorkers(options.worker, options.num_workers, gpus));
  for (size_t i = 0; i < placed.size(); ++i) {
    const std::string address = absl::StrCat("unix:", folder_, "/worker-", i);
    placed[i].insert(placed[i].end(), options.worker_flags.begin(), options.worker_flags.end());
    placed[i].insert(placed[i].end(), model_flags.begin(), model_flags.end());
    children_.emplace_back("canvass-worker", placed[i], address);
    scheduler_flags.push_back("--worker=" + address);
  }
  children_.emplace_front(
      "canvass-scheduler", scheduler_flags,
      options.address.empty() ? "unix:" + folder_ + "/scheduler" : options.address);
  for (Child& child : children_) CANVASS_RETURN_IF_ERROR(child.Start());

  while (!std::ranges::all_of(children_, &Child::Ready)) {
    for (Child& child : children_) {
      if (const auto how = child.Ended()) return absl::UnavailableError("could not start: " + *how);
    }
    if (WaitForStop(20ms)) return absl::CancelledError("interrupted");
  }
  return absl::OkStatus();
}

void Supervisor::Tend() {
  for (Child& child : children_) {
    Backoff& backoff = backoffs_[&child];
    std::optional<std::string> failure = child.Ended();
    if (!failure && !child.running() && Clock::now() >= backoff.until) {
      if (const absl::Status status = child.Start(); !status.ok()) failure = status.message();
    }
    if (!failure) continue;
    Log(*failure, "; restarting it");
    backoff.pause = std::clamp(child.Ready() ? 0ms : 2 * backoff.pause, 250ms, 30'000ms);
    backoff.until = Clock::now() + backoff.pause;
  }
}

}  // namespace canvass
