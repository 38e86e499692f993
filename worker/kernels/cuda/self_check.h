// Compares each fast path with the plain libtorch version, on the GPU that is to run it.
#pragma once

#include <map>
#include <string>

#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {

// Switches off and logs the paths that disagree or throw, and skips those that are off already.
// Returns the Discrepancy() of each one tried, by name. Call it before making any Linear.
std::map<std::string, double> SelfCheck(GpuKernels& kernels);

}  // namespace canvass::cuda
