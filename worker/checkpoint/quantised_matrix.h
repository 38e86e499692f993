// Reads quantised matrices as the numbers that they stand for.
#pragma once

#include <optional>
#include <span>

#include "worker/checkpoint/quantisation.h"
#include "worker/checkpoint/safetensors.h"

namespace canvass {

// One of the arrays that a quantised matrix is made of, indexed as the matrix is: by a row, which
// is an output, and a column.
struct QuantisedArray {
  enum class Type { kF32, kF16, kBf16, kE4M3, kE8M0, kE2M1, kI8, kI32, kPacked };

  StoredTensor stored;
  Type type = Type::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  bool transposed = false;
  // For kPacked, whose unsigned numbers lie end to end in 32-bit words:
  int bits = 0;
  bool packs_rows = false;   // Whether a word holds consecutive rows, and not columns.
  bool interleaved = false;  // Whether it holds its eight in AWQ's order.

  float At(int64_t row, int64_t column) const;
};

// A number is (code - zero - offset) * scale * factor, with the zero and the scale of its block.
struct QuantisedMatrix {
  QuantisedArray codes;
  QuantisedArray scales;
  std::optional<QuantisedArray> zeros;
  std::optional<QuantisedArray> group_of_column;  // If the blocks' columns are not consecutive.
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  bool zeros_are_one_less = false;
  float offset = 0;
  float factor = 1;

  // Thread-safe.
  void ReadRow(int64_t row, std::span<float> numbers) const;
  // As StoredTensor::Release().
  void Release() const;
};

// Makes each quantised matrix one tensor, "NAME.weight". INVALID_ARGUMENT names one whose parts do
// not fit together.
absl::Status JoinQuantised(const Quantisation& quantisation, StoredTensors& tensors);

}  // namespace canvass
