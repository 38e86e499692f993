// Puts the heads of queries, keys and values into the words that attention multiplies. Highway
// includes this once for each instruction set.
#if defined(CANVASS_ATTENTION_HEADS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CANVASS_ATTENTION_HEADS_INL_H
#undef CANVASS_ATTENTION_HEADS_INL_H
#else
#define CANVASS_ATTENTION_HEADS_INL_H
#endif

#include <cmath>

#include "worker/kernels/cpu/product_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {

using Halves = hn::ScalableTag<uint16_t>;

// As 16-bit integers, a head has this length, and a block's weights have this sum. So no sum of
// their products can overflow.
inline constexpr float kInt16Length = 32000;

// Rounds two vectors of finite numbers into one of bf16 pairs.
HWY_INLINE Vector Paired(Vector first, Vector second) {
  const hn::RebindToUnsigned<Floats> words;
  const auto half = hn::Set(words, 0x8000);
  const auto low = hn::ShiftRight<16>(hn::Add(hn::BitCast(words, first), half));
  const auto high = hn::Add(hn::BitCast(words, second), half);
  return hn::BitCast(Floats(), hn::OrAnd(low, high, hn::Set(words, 0xffff0000)));
}

// Multiplies two vectors by `factor`, and rounds them into one of pairs of 16-bit integers.
HWY_INLINE Vector PairedIntegers(Vector first, Vector second, Vector factor) {
  // Adding this rounds a number, and leaves it in the lowest bits.
  const Vector rounder = hn::Set(Floats(), 0x1.8p23F);
  const Vector high = FirstOfPair(hn::MulAdd(second, factor, rounder));
  return hn::OrAnd(high, hn::MulAdd(first, factor, rounder),
                   hn::BitCast(Floats(), hn::Set(Integers(), 0xffff)));
}

// The halves from `i` on of a head of bf16 numbers, padded with zeros.
HWY_INLINE hn::Vec<Halves> LoadHalves(const void* head, int64_t i, int64_t dim) {
  const uint16_t* from = static_cast<const uint16_t*>(head) + i;
  return i + 2 * kLanes <= dim ? hn::LoadU(Halves(), from) : hn::LoadN(Halves(), from, dim - i);
}

// One head of `dim` numbers, as a product of that arithmetic takes it.
template <Arithmetic kArithmetic>
class Head {
 public:
  HWY_INLINE Head(Numbers numbers, int64_t dim) : numbers_(numbers), dim_(dim) {
    if constexpr (kArithmetic != Arithmetic::kInt16) return;
    Vector squares = hn::Zero(Floats());
    for (int64_t i = 0; i < dim; i += 2 * kLanes) {
      const Vector pairs = hn::BitCast(Floats(), LoadHalves(numbers.data, i, dim));
      squares = hn::MulAdd(FirstOfPair(pairs), FirstOfPair(pairs), squares);
      squares = hn::MulAdd(SecondOfPair(pairs), SecondOfPair(pairs), squares);
    }
    // The addend keeps the unit of a head of zeros above zero.
    unit_ = std::sqrt(hn::ReduceSum(Floats(), squares) + 1e-20F) * (1 / kInt16Length);
  }

  // What its words are to be multiplied by.
  HWY_INLINE float unit() const { return unit_; }

  // Writes `words`, padded with zeros.
  HWY_INLINE void Copy(int64_t words, float* to) const {
    if constexpr (kArithmetic == Arithmetic::kF32) {
      hn::Store(hn::Zero(Floats()), Floats(), to + words - kLanes);
      CopyNumbers(numbers_, dim_, {to});
    } else {
      for (int64_t i = 0; i < words; i += kLanes)
        hn::Store(hn::BitCast(Floats(), HalvesAt(2 * i)), Floats(), to + i);
    }
  }

  // Writes twice `words`: in pairs of one number of each head, or as two rows of f32.
  HWY_INLINE void CopyWith(const Head& second, int64_t words, float* to) const {
    if constexpr (kArithmetic == Arithmetic::kF32) {
      Copy(words, to);
      second.Copy(words, to + words);
    } else {
      for (int64_t i = 0; i < 2 * words; i += 2 * kLanes) {
        const auto low = HalvesAt(i);
        const auto high = second.HalvesAt(i);
        hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeLower(Halves(), low, high)), Floats(),
                  to + i);
        hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeUpper(Halves(), low, high)), Floats(),
                  to + i + kLanes);
      }
    }
  }

 private:
  HWY_INLINE hn::Vec<Halves> HalvesAt(int64_t i) const {
    const auto halves = LoadHalves(numbers_.data, i, dim_);
    if constexpr (kArithmetic != Arithmetic::kInt16) return halves;
    const Vector pairs = hn::BitCast(Floats(), halves);
    const Vector factor = hn::Set(Floats(), 1 / unit_);
    return hn::BitCast(Halves(), PairedIntegers(FirstOfPair(pairs), SecondOfPair(pairs), factor));
  }

  Numbers numbers_;
  int64_t dim_;
  float unit_ = 1;
};

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
