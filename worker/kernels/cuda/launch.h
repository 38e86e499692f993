// Starts our kernels on a real GPU.
#pragma once

#include <cuda_runtime_api.h>

#include "worker/kernels/cuda/calls.h"

namespace canvass::cuda {

// Does not wait for the kernel to end.
cudaError_t Launch(const Call& call, cudaStream_t stream);

}  // namespace canvass::cuda
