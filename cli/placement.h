// Shares this machine's GPUs, or else its CPUs and memory, among the workers of one command.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/settings.h"

namespace canvass {

// As a count of workers: one for each GPU or group of GPUs, or just one on the CPU.
inline constexpr int kWorkerPerGpu = 0;

// For each worker, its --device and whichever of --threads and --cache-size `settings` leaves open.
// `gpus` is how many there are. A device that cannot be had is left to the worker to refuse.
absl::StatusOr<std::vector<std::vector<std::string>>> PlaceWorkers(const WorkerSettings& settings,
                                                                   int workers, int gpus);

}  // namespace canvass
