// Products of 8-bit weights and activations.
#pragma once

#include <memory>
#include <vector>

#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// Each row has a scale of its own and integer sums are exact, so no row's result depends on
// another.
struct Int8Rows {
  void Assign(Numbers x, int64_t rows, int64_t width);

  std::vector<uint8_t> bytes;  // [rows, width], and perhaps more.
  std::vector<float> scales;   // [rows]
};

// A packed copy of an [outputs, inputs] matrix, with a scale for each output. Not thread-safe.
class Int8Matrix {
 public:
  Int8Matrix(Numbers weights, int64_t outputs, int64_t inputs);
  ~Int8Matrix();

  // y = x * transpose(matrix), [rows, outputs].
  void Multiply(Int8Rows& x, float* y);

 private:
  struct Packed;
  std::unique_ptr<Packed> packed_;
};

// Whether the CPU has VNNI or AMX. Without, weights get seven bits, or sums of two would saturate.
bool HasInt8Products();

}  // namespace canvass::cpu
