#include "worker/kernels/cuda/launch.h"

#include "worker/kernels/cuda/attention.cuh"
#include "worker/kernels/cuda/convolution.cuh"
#include "worker/kernels/cuda/delta_rule.cuh"
#include "worker/kernels/cuda/grouped_product.cuh"
#include "worker/kernels/cuda/routing.cuh"
#include "worker/kernels/cuda/rows.cuh"

namespace canvass::cuda {
namespace {

template <typename Arguments>
__global__ void __launch_bounds__(kMaxThreads) Kernel(const __grid_constant__ Arguments call) {
  Run(call);
}

template <typename Arguments>
cudaError_t Start(const Arguments& call, cudaStream_t stream) {
  const Geometry grid = Grid(call);
  if (grid.blocks == 0) return cudaSuccess;
  Kernel<<<static_cast<unsigned>(grid.blocks), grid.threads, 0, stream>>>(call);
  return cudaGetLastError();
}

}  // namespace

cudaError_t Launch(const Call& call, cudaStream_t stream) {
  return std::visit([&](const auto& arguments) { return Start(arguments, stream); }, call);
}

}  // namespace canvass::cuda
