// Chooses the kernels for this machine.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace canvass {

class Kernels;

struct KernelOptions {
  std::string device = "auto";  // "auto" or "cpu".
  std::string dtype = "auto";   // "f32", "bf16", or "auto": bf16 if the CPU has it.
  bool plain = false;           // Use the libtorch versions even where there are faster ones.
  int threads = 1;
};

struct SelectedKernels {
  std::shared_ptr<Kernels> kernels;
  std::string dtype;    // "f32" or "bf16".
  std::string summary;  // For the log.
};

// Also sets the process's thread count and tunes its allocator.
absl::StatusOr<SelectedKernels> SelectKernels(const KernelOptions& options);

}  // namespace canvass
