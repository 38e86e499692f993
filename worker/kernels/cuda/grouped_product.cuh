// The experts' products, where libtorch's version would read the groups' sizes on the host. It uses
// no tensor cores.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

// A block takes kTile columns of one group's result, kTile rows at a time.
inline constexpr int kTile = 32;
inline constexpr int kTileWarps = 4;
inline constexpr int kRowsPerThread = kTile / kTileWarps;

// The padding keeps a column's numbers in different banks.
using Tile = float[kTile][kTile + 1];

// Fills what lies past row `end` or past the `width` with zeros.
__device__ inline void LoadTile(Numbers matrix, int64_t first, int64_t end, int column, int width,
                                Tile& tile) {
  for (int row = Thread() / kWarp; row < kTile; row += kTileWarps) {
    const bool inside = first + row < end && column + Lane() < width;
    tile[row][Lane()] = inside ? Load(matrix, (first + row) * width + column + Lane()) : 0;
  }
}

inline Geometry Grid(const GroupedProductCall& call) {
  return {call.groups * CeilDiv(call.outputs, kTile), kTileWarps * kWarp};
}

__device__ inline void Run(const GroupedProductCall& call) {
  __shared__ Tile rows;
  __shared__ Tile weights;
  const int64_t group = Block() / CeilDiv(call.outputs, kTile);
  const int64_t output = Block() % CeilDiv(call.outputs, kTile) * kTile;
  const int own = Thread() / kWarp * kRowsPerThread;
  const int end = call.ends[group];
  for (int64_t first = group == 0 ? 0 : call.ends[group - 1]; first < end; first += kTile) {
    float sums[kRowsPerThread] = {};
    for (int input = 0; input < call.inputs; input += kTile) {
      LoadTile(call.x, first, end, input, call.inputs, rows);
      LoadTile(call.weights, group * call.outputs + output, (group + 1) * call.outputs, input,
               call.inputs, weights);
      __syncthreads();
      for (int i = 0; i < kTile; ++i) {
        for (int n = 0; n < kRowsPerThread; ++n) sums[n] += rows[own + n][i] * weights[Lane()][i];
      }
      __syncthreads();
    }
    for (int n = 0; n < kRowsPerThread; ++n) {
      if (first + own + n >= end || output + Lane() >= call.outputs) continue;
      Store(call.out, (first + own + n) * call.outputs + output + Lane(), sums[n]);
    }
  }
}

}  // namespace canvass::cuda
