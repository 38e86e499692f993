// The operands of a product, in the form in which it reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "hwy/aligned_allocator.h"
#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// An [outputs, inputs] matrix lies in panels of [depth, columns] words, padded with zeros. After
// those, integers have an offset and then a scale for each output.
struct MatrixLayout {
  MatrixLayout(Arithmetic arithmetic, int64_t outputs, int64_t inputs);

  int64_t padded_outputs() const { return panels * columns; }
  int64_t weight_words() const { return padded_outputs() * depth; }
  size_t bytes() const {
    return sizeof(Word) * (weight_words() + (IsInteger(arithmetic) ? 2 * padded_outputs() : 0));
  }

  // `weights` are f32 for kF32, and otherwise bf16.
  void Pack(Numbers weights, Word* packed) const;

  Arithmetic arithmetic;
  int64_t outputs, inputs;
  int64_t columns, panels, depth;
};

struct Matrix {
  MatrixLayout layout;
  std::shared_ptr<const Word> words;
  std::vector<float> bias;  // [padded outputs], or empty.
  bool amx = false;
};

// The rows that a matrix multiplies. As integers, each has a scale of its own, so no row's result
// depends on another.
class InputRows {
 public:
  // x: [count, layout.inputs], of the weights' type. It must outlive the products.
  void Assign(Numbers x, int64_t count, const MatrixLayout& layout);

  int64_t count() const { return count_; }
  int64_t stride() const { return stride_; }
  const Word* words() const { return words_; }
  const float* scales() const { return scales_.data(); }

 private:
  int64_t count_ = 0;
  int64_t stride_ = 0;
  const Word* words_ = nullptr;
  hwy::AlignedVector<Word> converted_;
  std::vector<float> scales_;
};

}  // namespace canvass::cpu
