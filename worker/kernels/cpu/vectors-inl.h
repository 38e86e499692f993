// Helpers shared by the vector kernels. Highway includes this once for each instruction set.
#if defined(CANVASS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CANVASS_VECTORS_INL_H
#undef CANVASS_VECTORS_INL_H
#else
#define CANVASS_VECTORS_INL_H
#endif

#include "hwy/highway.h"
#include "worker/kernels/cpu/rows.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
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

HWY_INLINE void CopyNumbers(Numbers from, int64_t count, Numbers to) {
  ForEachVector(count, [&](auto tag, int64_t i)
                           HWY_ATTR { StoreNumbers(LoadNumbers(tag, from, i), tag, to, i); });
}

HWY_INLINE float SumOfSquares(const float* x, int64_t count) {
  Vector squares = hn::Zero(Floats());
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector values =
        i + kLanes <= count ? hn::LoadU(Floats(), x + i) : hn::LoadN(Floats(), x + i, count - i);
    squares = hn::MulAdd(values, values, squares);
  }
  return hn::ReduceSum(Floats(), squares);
}

// A [kRows, 2 * kLanes] block of a matrix product, held in registers. Each sum takes its terms
// strictly in order, so it does not depend on where in which block it lies.
template <int kRows>
struct ProductBlock {
  Vector left[kRows];
  Vector right[kRows];

  HWY_INLINE void Clear() {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) left[row] = right[row] = hn::Zero(Floats());
  }

  // Starts from rows that lie `stride` apart, with each half times its factor.
  HWY_INLINE void LoadScaled(const float* from, int64_t stride, Vector left_factor,
                             Vector right_factor) {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row, from += stride) {
      left[row] = hn::Mul(hn::LoadU(Floats(), from), left_factor);
      right[row] = hn::Mul(hn::LoadU(Floats(), from + kLanes), right_factor);
    }
  }

  // Adds column[row * stride] times the two vectors to each row.
  HWY_INLINE void AddOuter(const float* column, int64_t stride, Vector first, Vector second) {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const Vector factor = hn::Set(Floats(), column[row * stride]);
      left[row] = hn::MulAdd(factor, first, left[row]);
      right[row] = hn::MulAdd(factor, second, right[row]);
    }
  }

  HWY_INLINE void Store(float* to, int64_t stride = 2 * kLanes) const {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row, to += stride) {
      hn::StoreU(left[row], Floats(), to);
      hn::StoreU(right[row], Floats(), to + kLanes);
    }
  }
};

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
