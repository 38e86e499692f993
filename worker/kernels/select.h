// Chooses the kernels for this machine.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "worker/kernels/shapes.h"
#include "worker/parallel/group.h"

namespace canvass {

class Kernels;

struct KernelOptions {
  std::string device = "auto";  // As for ChooseGpu().
  std::string dtype = "auto";   // "f32", "bf16", "int8", or "auto": bf16 if the device has it.
  bool plain = false;           // Use the libtorch versions even where there are faster ones.
  int threads = 1;
  std::shared_ptr<Group> group;  // If this process is one rank of several.
  int pass_tokens = 1024;        // The size of pass to leave room for on a GPU.
  std::string weights_dir;       // Where to keep converted weights. Empty for nowhere.
};

struct SelectedKernels {
  std::shared_ptr<Kernels> kernels;
  std::string dtype;    // Any of those but "auto".
  std::string summary;  // For the log.
};

// Whether the device and kernels that the options choose have int8.
bool CanRunInt8(const KernelOptions& options);

// On a GPU, runs the self-check at `shapes`. Also sets the process's thread count and tunes its
// allocator.
absl::StatusOr<SelectedKernels> SelectKernels(const KernelOptions& options,
                                              const ModelShapes& shapes);

}  // namespace canvass
