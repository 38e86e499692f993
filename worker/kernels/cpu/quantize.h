// Rounds rows to bytes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// The length of the blocks that QuantizeRow() rotates. It multiplies their squared lengths by this.
inline int64_t RotatedBlock(int64_t width) {
  const int64_t block = std::min<int64_t>(width & -width, 1024);
  return block >= 16 ? block : 1;
}

// Spreads outliers by a Hadamard transform, and rounds to integers from -most to most. Stores each
// plus `offset`, modulo 256, and returns what one unit stands for: NaN if a number is not finite.
float QuantizeRow(Numbers x, int64_t width, int most, int offset, uint8_t* out);

}  // namespace canvass::cpu
