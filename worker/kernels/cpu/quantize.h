// Rounds rows to bytes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// The length of the blocks that are rotated, which multiplies their squared lengths by this.
inline int64_t RotatedBlock(int64_t width) {
  const int64_t block = std::min<int64_t>(width & -width, 1024);
  return block >= 16 ? block : 1;
}

// Inputs are rounded to integers from minus this to this. It is then added, since the instructions
// take them unsigned. Short sums give inputs and weights about equal errors with 79.
inline int InputRange(Arithmetic arithmetic) { return arithmetic == Arithmetic::kInt8 ? 127 : 79; }

// Both take bf16, spread its outliers by a Hadamard transform, and round. They return what one unit
// stands for: NaN if a number is not finite.
float QuantizeInputs(Arithmetic arithmetic, Numbers x, int64_t width, uint8_t* out);
float QuantizeWeights(Arithmetic arithmetic, Numbers x, int64_t width, int8_t* out);

}  // namespace canvass::cpu
