// The gated delta rule over the tree of a pass, in chunks that start at fixed logical positions.
//
// A head's state is its matrix at the start of the current chunk, and the chunk's keys and updates
// so far. A branch reads that matrix where it lies and appends to the chunk. A new matrix is formed
// only when a chunk fills, in the thread's scratch. Since chunks do not depend on where segments,
// passes or snapshots begin, neither does any bit of the result.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/kernels/shapes.h"
#include "worker/pass.h"

namespace canvass::cpu {

// One head's state as an array of floats, in a snapshot or in scratch. The matrix comes first.
struct DeltaLayout {
  static constexpr int64_t kChunk = 32;

  explicit DeltaLayout(const DeltaShape& shape)
      : height((shape.key_dim + 7) / 8 * 8), width((shape.value_dim + 31) / 32 * 32) {}

  int64_t height, width;  // Of the matrix, padded to whole blocks of any instruction set.
  // Where the other parts start:
  int64_t keys = height * width;             // [height, kChunk]
  int64_t updates = keys + height * kChunk;  // [kChunk, width]
  int64_t fades = updates + kChunk * width;  // How far each update has decayed, then the matrix.
  int64_t size = fades + 2 * kChunk;
};

// The shapes are those of DeltaInputs.
struct DeltaArrays {
  const PackedPass& pass;
  std::span<const int> order;  // From DepthFirstRuns().
  DeltaShape shape;
  const float* qkv;
  const float* log_decay;
  const float* beta;
  float* snapshots;
  float* out;
};

// The runs of `pass`, each followed at once by all that continue it.
std::vector<int> DepthFirstRuns(const PackedPass& pass);

// Computes one value head for the whole pass.
void ScanHead(const DeltaArrays& arrays, int64_t head);

}  // namespace canvass::cpu
