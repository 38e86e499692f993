#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/widening_matrix.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "worker/kernels/cpu/matrix.h"
#include "worker/kernels/cpu/parallel.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 2 * kLanes;
constexpr int kRows = 6;  // Twelve sums and three operands fit in sixteen registers.
constexpr int64_t kTaskBlocks = 8;
constexpr int64_t kTaskPanels = 4;

// The weights lie in panels of kColumns outputs. For each input a panel has one vector of 32-bit
// words, with two outputs' weights in each word, so that a shift and a mask widen them.
class WideningMatrix final : public PackedMatrix {
 public:
  WideningMatrix(const uint16_t* weights, int64_t outputs, int64_t inputs)
      : outputs_(outputs),
        inputs_(inputs),
        num_panels_(hwy::DivCeil(outputs, kColumns)),
        panels_(num_panels_ * inputs * kLanes) {
    ParallelFor(num_panels_, 1, [&](int64_t panel) {
      uint32_t* words = &panels_[panel * inputs * kLanes];
      for (int64_t column = 0; column < std::min(kColumns, outputs - panel * kColumns); ++column) {
        const uint16_t* row = weights + (panel * kColumns + column) * inputs;
        for (int64_t i = 0; i < inputs; ++i) {
          words[i * kLanes + column % kLanes] |= uint32_t{row[i]} << (column < kLanes ? 0 : 16);
        }
      }
    });
  }

  void Multiply(Numbers x, int64_t rows, float* y) override {
    // Widen x into blocks of [inputs, kRows], which the inner loop reads straight through.
    const int64_t num_blocks = hwy::DivCeil(rows, kRows);
    thread_local hwy::AlignedVector<float> widened;
    widened.resize(std::max<size_t>(widened.size(), num_blocks * inputs_ * kRows));
    float* blocks = widened.data();
    ForEachRow(num_blocks, inputs_ * kRows, [&](int64_t block) {
      for (int64_t row = 0; row < kRows; ++row) {
        const auto* from = static_cast<const hwy::bfloat16_t*>(x.data) +
                           std::min(block * kRows + row, rows - 1) * inputs_;
        float* to = blocks + block * inputs_ * kRows + row;
        for (int64_t i = 0; i < inputs_; ++i) to[i * kRows] = hwy::F32FromBF16(from[i]);
      }
    });

    const int64_t across = hwy::DivCeil(num_panels_, kTaskPanels);
    ParallelFor(across * hwy::DivCeil(num_blocks, kTaskBlocks), 1, [&](int64_t task) {
      const int64_t first_block = task / across * kTaskBlocks;
      const int64_t first_panel = task % across * kTaskPanels;
      for (int64_t p = first_panel; p < std::min(first_panel + kTaskPanels, num_panels_); ++p) {
        for (int64_t b = first_block; b < std::min(first_block + kTaskBlocks, num_blocks); ++b) {
          MultiplyBlock(blocks + b * inputs_ * kRows, std::min<int64_t>(kRows, rows - b * kRows), p,
                        y + b * kRows * outputs_);
        }
      }
    });
  }

 private:
  HWY_NOINLINE void MultiplyBlock(const float* x, int64_t rows, int64_t panel, float* y) const {
    const hn::RebindToUnsigned<Floats> tag;
    const auto high_half = hn::Set(tag, 0xffff0000U);
    const uint32_t* words = &panels_[panel * inputs_ * kLanes];
    ProductBlock<kRows> block;
    block.Clear();
    for (const float* end = x + inputs_ * kRows; x != end; x += kRows, words += kLanes) {
      const auto pairs = hn::Load(tag, words);
      block.AddOuter(x, 1, hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs)),
                     hn::BitCast(Floats(), hn::And(pairs, high_half)));
    }
    float sums[kRows * kColumns];
    block.Store(sums);
    const int64_t columns = std::min(kColumns, outputs_ - panel * kColumns);
    for (int64_t row = 0; row < rows; ++row) {
      CopyNumbers({sums + row * kColumns}, columns, {y + row * outputs_ + panel * kColumns});
    }
  }

  int64_t outputs_;
  int64_t inputs_;
  int64_t num_panels_;
  hwy::AlignedVector<uint32_t> panels_;
};

PackedMatrix* NewWideningMatrix(Numbers weights, int64_t outputs, int64_t inputs) {
  return new WideningMatrix(static_cast<const uint16_t*>(weights.data), outputs, inputs);
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(NewWideningMatrix);

std::unique_ptr<PackedMatrix> PackForWidening(Numbers weights, int64_t outputs, int64_t inputs) {
  return std::unique_ptr<PackedMatrix>(
      HWY_DYNAMIC_DISPATCH(NewWideningMatrix)(weights, outputs, inputs));
}

}  // namespace canvass::cpu
#endif
