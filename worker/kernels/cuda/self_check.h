// Compares each fast path with the plain libtorch version, on the GPU that is to run it.
#pragma once

#include <map>
#include <string>

#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {

// Switches off and logs the paths that disagree or throw, and skips those that are off already.
// Each is tried at awkward sizes and at those of `model`. Returns the Discrepancy() of each one
// tried, by name. Call it before making any Linear.
std::map<std::string, double> SelfCheck(GpuKernels& kernels, const ModelShapes& model);

// How far `actual` is from `expected`, as a share of the root mean square of `expected` plus the
// number's own size. Infinite if their shapes differ or either has a NaN.
double Discrepancy(const at::Tensor& actual, const at::Tensor& expected);

}  // namespace canvass::cuda
