// Matrices as the vector kernels see them, free of libtorch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "worker/kernels/shapes.h"

namespace canvass::cpu {

// A dense array of f32 or bf16 numbers that someone else owns.
struct Numbers {
  void* data = nullptr;
  bool bf16 = false;

  Numbers operator+(int64_t count) const {
    return {static_cast<std::byte*>(data) + count * (bf16 ? 2 : 4), bf16};
  }
};

// Each of these works on one row of `width` numbers.

// residual += update (if not null); out = RMSNorm(residual) * weight.
void AddNormRow(float* residual, const float* update, const float* weight, float epsilon,
                int64_t width, Numbers out);

// x = RMSNorm(x) * weight (if not null); out = x, with its first 2 * pairs numbers rotated by cos
// and sin. `out` may be `x`.
void NormRopeRow(float* x, const float* weight, float epsilon, const float* cos, const float* sin,
                 int64_t pairs, int64_t width, Numbers out);

// out = activation(gate) * up (if not null). `out` may be `gate`.
void GateRow(Activation activation, const float* gate, const float* up, int64_t width, Numbers out);

// The length of the blocks that QuantizeRow() rotates, which it makes this many times as long
// squared.
inline int64_t RotatedBlock(int64_t width) {
  const int64_t block = std::min<int64_t>(width & -width, 1024);
  return block >= 16 ? block : 1;
}
// Spreads outliers by a Hadamard transform, and rounds to integers from -most to most. Stores each
// plus `offset`, modulo 256, and returns what one unit stands for.
float QuantizeRow(Numbers x, int64_t width, int most, int offset, uint8_t* out);
void ScaleRow(float* x, int64_t width, float factor);
// out = silu(the sum of taps[t] * row t of `weight`).
void ConvolveRow(std::span<const float* const> taps, const float* weight, int64_t width,
                 float* out);

}  // namespace canvass::cpu
