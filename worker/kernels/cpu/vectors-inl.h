// Helpers shared by the vector kernels. Highway includes this once for each instruction set.
#if defined(CANVASS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CANVASS_VECTORS_INL_H
#undef CANVASS_VECTORS_INL_H
#else
#define CANVASS_VECTORS_INL_H
#endif

#include <array>
#include <cstring>

#include "hwy/highway.h"
#include "worker/kernels/cpu/rows.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

// Calls step(tag, index) over [0, count): in whole vectors, then in single lanes.
template <typename Step>
HWY_INLINE void ForEachVector(int64_t count, const Step& step) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) step(Floats(), i);
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), i);
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadNumbers(Tag tag, Numbers from, int64_t i) {
  if (!from.bf16) return hn::LoadU(tag, static_cast<const float*>(from.data) + i);
  const hn::Rebind<hwy::bfloat16_t, Tag> narrow;
  return hn::PromoteTo(tag, hn::LoadU(narrow, static_cast<const hwy::bfloat16_t*>(from.data) + i));
}

template <typename Tag>
HWY_INLINE void StoreNumbers(hn::Vec<Tag> values, Tag tag, Numbers to, int64_t i) {
  if (to.bf16) {
    const hn::Rebind<hwy::bfloat16_t, Tag> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, static_cast<hwy::bfloat16_t*>(to.data) + i);
  } else {
    hn::StoreU(values, tag, static_cast<float*>(to.data) + i);
  }
}

// As StoreNumbers() for two vectors, in a third of the steps. To bf16, ties may round either way,
// and numbers above 5e33 become NaN.
HWY_INLINE void StoreTwo(Vector first, Vector second, Numbers to, int64_t i) {
  if (!to.bf16) {
    StoreNumbers(first, Floats(), to, i);
    return StoreNumbers(second, Floats(), to, i + kLanes);
  }
  const hn::Repartition<uint16_t, Floats> halves;
  // Veltkamp's splitting leaves the highest eight bits, rounded.
  const auto rounded = [&](Vector x) HWY_ATTR {
    const Vector shift = hn::Set(Floats(), 0x1p16F);
    return hn::BitCast(halves, hn::NegMulAdd(x, shift, hn::MulAdd(x, shift, x)));
  };
  hn::StoreU(hn::ConcatOdd(halves, rounded(second), rounded(first)), halves,
             static_cast<uint16_t*>(to.data) + i);
}

HWY_INLINE void CopyNumbers(Numbers from, int64_t count, Numbers to) {
  if (from.bf16 == to.bf16) {
    std::memmove(to.data, from.data, count * to.number_bytes());
    return;
  }
  ForEachVector(count, [&](auto tag, int64_t i)
                           HWY_ATTR { StoreNumbers(LoadNumbers(tag, from, i), tag, to, i); });
}

HWY_INLINE float SumOfSquares(const float* x, int64_t count) {
  // Two sums, so that neither waits for its last term.
  Vector even = hn::Zero(Floats());
  Vector odd = even;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector values =
        i + kLanes <= count ? hn::LoadU(Floats(), x + i) : hn::LoadN(Floats(), x + i, count - i);
    const Vector sum = hn::MulAdd(values, values, even);
    even = odd;
    odd = sum;
  }
  return hn::ReduceSum(Floats(), hn::Add(even, odd));
}

// kCount vectors that take each step together. The CPU cannot look far enough ahead to overlap long
// chains of steps by itself.
template <typename Tag, size_t kCount>
using Bundle = std::array<hn::Vec<Tag>, kCount>;

// Calls step(i) for each vector of a bundle.
template <size_t kCount, typename Step>
HWY_INLINE void ForBundle(const Step& step) {
  HWY_UNROLL(8)
  for (size_t i = 0; i < kCount; ++i) step(i);
}

// kRough is enough for a result that is then rounded to 16 bits.
enum class Precision { kFull, kRough };

// Turns each x from -126 to 127 into 2^x: within an ulp or two, or roughly within 1e-4. Highway's
// Exp2 takes nearly twice as many instructions, to serve any x.
template <Precision kPrecision, typename Tag, size_t kCount>
HWY_INLINE void RaiseTwo(Tag tag, Bundle<Tag, kCount>& x) {
  static constexpr auto kCoefficients = [] {
    if constexpr (kPrecision == Precision::kRough) {
      return std::array{0.05500893F, 0.24221097F, 0.6932829F, 1.0F};
    } else {
      return std::array{0.00015370705F, 0.0013399848F, 0.0096183736F, 0.05550329F,
                        0.24022648F,    0.69314718F,   1.0F};
    }
  }();
  // Adding this rounds x, and leaves it in the lowest bits with the bias of an exponent.
  const auto rounder = hn::Set(tag, 0x1.8p23F + 127);
  Bundle<Tag, kCount> rounded, power;
  ForBundle<kCount>([&](size_t i) HWY_ATTR { rounded[i] = hn::Add(x[i], rounder); });
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    x[i] = hn::Sub(x[i], hn::Sub(rounded[i], rounder));
    power[i] = hn::Set(tag, kCoefficients[0]);
  });
  HWY_UNROLL(6)
  for (size_t term = 1; term < kCoefficients.size(); ++term) {
    ForBundle<kCount>([&](size_t i) HWY_ATTR {
      power[i] = hn::MulAdd(power[i], x[i], hn::Set(tag, kCoefficients[term]));
    });
  }
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded[i]));
    x[i] = hn::Mul(power[i], hn::BitCast(tag, exponent));
  });
}

// Transposes [rows, columns] words. Both are multiples of kLanes.
HWY_INLINE void Transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      std::array<Vector, kLanes> square;
      HWY_UNROLL(16)
      for (int i = 0; i < kLanes; ++i)
        square[i] = hn::LoadU(Floats(), from + (row + i) * columns + column);
      HWY_UNROLL(4)
      for (int round = 1; round < kLanes; round *= 2) {
        std::array<Vector, kLanes> shuffled;
        HWY_UNROLL(8)
        for (int i = 0; i < kLanes / 2; ++i) {
          shuffled[2 * i] = hn::InterleaveWholeLower(Floats(), square[i], square[i + kLanes / 2]);
          shuffled[2 * i + 1] =
              hn::InterleaveWholeUpper(Floats(), square[i], square[i + kLanes / 2]);
        }
        HWY_UNROLL(16)
        for (int i = 0; i < kLanes; ++i) square[i] = shuffled[i];
      }
      HWY_UNROLL(16)
      for (int i = 0; i < kLanes; ++i)
        hn::StoreU(square[i], Floats(), to + (column + i) * rows + row);
    }
  }
}

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
