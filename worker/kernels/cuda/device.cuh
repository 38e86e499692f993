// What the kernels share. Each kernel is a Grid() for the host and a Run() for every thread. They
// use only the few built-ins that the tests' harness also provides, so that they run on a CPU too.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "worker/kernels/cuda/calls.h"

namespace canvass::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kMaxThreads = 256;

// One-dimensional. `threads` is a multiple of kWarp.
struct Geometry {
  int64_t blocks;
  int threads;
};

__host__ __device__ inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A block for each row, with about four of its numbers to a thread.
inline Geometry BlockEach(int64_t rows, int width) {
  const int64_t threads = CeilDiv(width, 4 * kWarp) * kWarp;
  return {rows, static_cast<int>(threads < kMaxThreads ? threads : kMaxThreads)};
}

// A warp for each task. The last block may have idle ones.
inline Geometry WarpEach(int64_t tasks) { return {CeilDiv(tasks, 4), 4 * kWarp}; }

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Threads() { return static_cast<int>(blockDim.x); }
__device__ inline int64_t Block() { return blockIdx.x; }
__device__ inline int Lane() { return Thread() % kWarp; }
__device__ inline int64_t WarpTask() { return (Block() * Threads() + Thread()) / kWarp; }

__device__ inline float Load(Numbers array, int64_t i) {
  if (!array.bf16) return static_cast<const float*>(array.data)[i];
  const uint32_t bits = uint32_t{static_cast<const uint16_t*>(array.data)[i]} << 16;
  float value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

__device__ inline float Load(const Strided& rows, int64_t row, int column) {
  return Load(rows.numbers, row * rows.stride + column);
}

// Rounds to the nearest, and ties to even.
__device__ inline void Store(Numbers array, int64_t i, float value) {
  if (!array.bf16) {
    static_cast<float*>(array.data)[i] = value;
    return;
  }
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  const bool nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  static_cast<uint16_t*>(array.data)[i] =
      nan ? 0x7FC0 : static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1)) >> 16);
}

__device__ inline float Activated(Activation activation, float x) {
  // 0.5 * (1 + tanh(y)) is the sigmoid of 2 * y.
  const float argument =
      activation == Activation::kGeluTanh ? 1.5957691216F * (x + 0.044715F * x * x * x) : x;
  const float sigmoid = 1 / (1 + expf(-argument));
  return activation == Activation::kSigmoid ? sigmoid : x * sigmoid;
}

// The sum over each `Lanes` neighbouring lanes. The whole warp must call it.
template <int Lanes = kWarp>
__device__ inline float WarpSum(float value) {
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xFFFFFFFFU, value, distance);
  }
  return value;
}

// The whole block must call it, and only once.
__device__ inline float BlockSum(float value) {
  __shared__ float sums[kMaxThreads / kWarp];
  value = WarpSum(value);
  if (Lane() == 0) sums[Thread() / kWarp] = value;
  __syncthreads();
  float total = 0;
  for (int warp = 0; warp < Threads() / kWarp; ++warp) total += sums[warp];
  return total;
}

}  // namespace canvass::cuda
