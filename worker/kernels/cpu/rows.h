// Matrices as the vector kernels see them, free of libtorch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "worker/kernels/shapes.h"

namespace canvass::cpu {

// A dense array of f32 or bf16 numbers that someone else owns.
struct Numbers {
  void* data = nullptr;
  bool bf16 = false;

  int64_t number_bytes() const { return bf16 ? 2 : 4; }
  Numbers operator+(int64_t count) const {
    return {static_cast<std::byte*>(data) + count * number_bytes(), bf16};
  }
};

// Asks for `count` numbers to be brought into the second-level cache. They need not exist.
template <typename T>
[[gnu::always_inline]] inline void Fetch(const T* first, int64_t count) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(first + i, 0, 2);
}

[[gnu::always_inline]] inline void Fetch(Numbers first, int64_t count) {
  Fetch(static_cast<const std::byte*>(first.data), count * first.number_bytes());
}

// residual += update (if not null); out = RMSNorm(residual) * weight.
void AddNormRow(float* residual, const float* update, const float* weight, float epsilon,
                int64_t width, Numbers out);

// For each head: out = RMSNorm(x) * weight (or x, if that is null), with its first 2 * pairs
// numbers rotated by cos and sin. `out` may be `x`.
void NormRopeRow(const float* x, const float* weight, float epsilon, const float* cos,
                 const float* sin, int64_t pairs, int64_t heads, int64_t dim, Numbers out);

// out = activation(gate) * up (if not null), for rows that lie the strides apart. `out` may be
// `gate`.
void GateRows(Activation activation, const float* gate, const float* up, int64_t rows,
              int64_t width, int64_t stride, Numbers out, int64_t out_stride);

void CopyRow(Numbers from, int64_t width, Numbers to);

float DotRows(const float* x, Numbers y, int64_t width);

// out = silu(the sum of taps[t] * row t of `weight`).
void ConvolveRow(std::span<const float* const> taps, const float* weight, int64_t width,
                 float* out);

// Transposes [rows, columns] words. `rows` is a multiple of PanelColumns(), and `columns` of 16.
void TransposeWords(const uint32_t* from, int64_t rows, int64_t columns, uint32_t* to);

}  // namespace canvass::cpu
