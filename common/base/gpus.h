// This machine's GPUs, and which of them --device means.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace canvass {

inline constexpr int kNoGpu = -1;

struct DeviceChoice {
  bool may_use_cpu = false;
  bool may_use_gpu = false;
  std::optional<int> index;
};

// "auto", "cpu", "cuda" or "cuda:N".
absl::StatusOr<DeviceChoice> ParseDevice(const std::string& device);

// At least 1. If there are none that this build can use, the error says why.
absl::StatusOr<int> CountGpus();

// The first of the `ranks` consecutive GPUs that `device` means, or kNoGpu for the CPU.
absl::StatusOr<int> ChooseGpu(const std::string& device, int ranks);

}  // namespace canvass
