#include "client/supervisor.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "common/base/gpus.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/hub/revision.h"
#include "scheduler/decision/format.h"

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

// Takes the model and its precision from the first calibration, where they are not given.
absl::StatusOr<WorkerSettings> WithModelOf(const std::vector<std::string>& files,
                                           WorkerSettings worker) {
  if (files.empty() || files[0].empty()) return worker;
  const std::string& calibration_path = files[0];
  CANVASS_ASSIGN_OR_RETURN(const std::vector<Calibration> fits, ReadCalibrations(calibration_path));
  const Binding& binding = fits[0].binding;
  if (worker.model.empty() && !IsCommit(binding.revision))
    return Invalid(calibration_path, " was made for the folder ", binding.model, "; give --model");
  if (worker.model.empty()) worker.model = binding.model + "@" + binding.revision;
  if (worker.dtype == "auto" && binding.dtype != Binding::kAnyDtype) worker.dtype = binding.dtype;
  return worker;
}

template <typename Settings>
auto Formatter(Settings settings) {
  return [settings](const std::string& address) mutable {
    settings.server.address = address;
    return FormatSettings(settings);
  };
}

}  // namespace

Supervisor::~Supervisor() {
  for (Child& child : children_) child.Stop(std::exchange(drain_, {}));
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

absl::Status Supervisor::Start(const ClusterOptions& options) {
  StopDescriptor();
  SchedulerSettings scheduler = options.scheduler;
  drain_ = FromSeconds(scheduler.drain_delay_seconds + scheduler.server.drain_seconds);
  CANVASS_ASSIGN_OR_RETURN(const WorkerSettings worker,
                           WithModelOf(scheduler.calibration_paths.empty()
                                           ? std::vector{options.calibration_path}
                                           : CalibrationFiles(scheduler.calibration_paths),
                                       options.worker));
  CANVASS_ASSIGN_OR_RETURN(folder_, MakeSocketFolder());
  const int gpus = worker.device == "cpu" ? 0 : CountGpus().value_or(0);
  CANVASS_ASSIGN_OR_RETURN(const auto placed, PlaceWorkers(worker, options.num_workers, gpus));
  for (const WorkerSettings& own : placed) {
    scheduler.workers.push_back(absl::StrCat("unix:", folder_, "/worker-", children_.size()));
    children_.emplace_back("canvass-worker", Formatter(own), scheduler.workers.back());
  }
  const std::string& address = scheduler.server.address;
  scheduler.single_caller = address.empty();
  children_.emplace_front("canvass-scheduler", Formatter(scheduler),
                          address.empty() ? "unix:" + folder_ + "/scheduler" : address);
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
