// Runs CUDA kernels' own source on the CPU.
//
// Each thread of a block is a fiber that runs until it meets a barrier or a shuffle. Threads go in
// ascending order in even blocks and in descending order in odd ones, so that a missing barrier
// gives a wrong result.
//
// It cannot show: races between blocks, or those that need threads to interleave between barriers;
// misaligned vector accesses and reads out of bounds; limits on registers and shared memory; the
// rounding of the GPU's own maths and fused multiply-adds; bugs in nvcc; or speed.
#pragma once

#include <cstdint>
#include <functional>

#include "worker/kernels/cuda/calls.h"

namespace canvass::harness {

struct Index {
  unsigned x = 0;
};

// The built-ins that kernels may use.
extern Index thread_index, block_index, block_size;
void SyncThreads();
float ShuffleXor(unsigned mask, float value, int distance);

// Throws std::logic_error if only some threads reach a barrier or a shuffle. Not thread-safe.
void RunGrid(int64_t blocks, int threads, const std::function<void()>& kernel);

// One of the product's kernels.
void Launch(const cuda::Call& call);

}  // namespace canvass::harness
