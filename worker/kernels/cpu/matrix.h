// Weight matrices packed for fast products.
#pragma once

#include <cstdint>
#include <memory>

#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// A packed copy of an [outputs, inputs] matrix. Not thread-safe.
class PackedMatrix {
 public:
  virtual ~PackedMatrix() = default;
  // y = x * transpose(matrix). x is [rows, inputs], of the matrix's type; y is [rows, outputs].
  virtual void Multiply(Numbers x, int64_t rows, float* y) = 0;
};

// Whether the CPU has bf16 product instructions that oneDNN can use.
bool HasBf16Products();

// Packs f32 weights, or bf16 ones if HasBf16Products(), for oneDNN.
std::unique_ptr<PackedMatrix> PackForOneDnn(Numbers weights, int64_t outputs, int64_t inputs);

// Packs bf16 weights for a CPU without bf16 products: they are widened to f32 in registers. oneDNN
// can do this too, but at about three quarters of its f32 rate.
std::unique_ptr<PackedMatrix> PackForWidening(Numbers weights, int64_t outputs, int64_t inputs);

}  // namespace canvass::cpu
