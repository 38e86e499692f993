// Shares this machine's GPUs, or else its CPUs and memory, among the workers of one command.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "common/config/settings.h"

namespace canvass {

// As a count of workers: one for each GPU or group of GPUs, or just one on the CPU.
inline constexpr int kWorkerPerGpu = 0;

// The settings of each worker, with its device and whichever of its threads and cache were left
// open. `gpus` is how many there are. A device that cannot be had is left to the worker to refuse.
absl::StatusOr<std::vector<WorkerSettings>> PlaceWorkers(const WorkerSettings& settings,
                                                         int workers, int gpus);

}  // namespace canvass
