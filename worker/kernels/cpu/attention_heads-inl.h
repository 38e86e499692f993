// Puts the heads of queries, keys and values into the words that attention multiplies. Highway
// includes this once for each instruction set.
#if defined(CANVASS_ATTENTION_HEADS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CANVASS_ATTENTION_HEADS_INL_H
#undef CANVASS_ATTENTION_HEADS_INL_H
#else
#define CANVASS_ATTENTION_HEADS_INL_H
#endif

#include <algorithm>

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

// Rounds two vectors, each times its factor, into one of pairs of 16-bit integers.
HWY_INLINE Vector PairedIntegers(Vector first, Vector first_factor, Vector second,
                                 Vector second_factor) {
  // Adding this rounds a number, and leaves it in the lowest bits.
  const Vector rounder = hn::Set(Floats(), 0x1.8p23F);
  const Vector high = FirstOfPair(hn::MulAdd(second, second_factor, rounder));
  return hn::OrAnd(high, hn::MulAdd(first, first_factor, rounder),
                   hn::BitCast(Floats(), hn::Set(Integers(), 0xffff)));
}

// The halves from `i` on of a head of bf16 numbers, padded with zeros.
HWY_INLINE hn::Vec<Halves> LoadHalves(const void* head, int64_t i, int64_t dim) {
  const uint16_t* from = static_cast<const uint16_t*>(head) + i;
  return i + 2 * kLanes <= dim ? hn::LoadU(Halves(), from) : hn::LoadN(Halves(), from, dim - i);
}

// Writes a head of `dim` numbers as `words` of f32 or of bf16 pairs, padded with zeros.
template <bool kPairs>
HWY_INLINE void CopyHead(Numbers head, int64_t dim, int64_t words, float* to) {
  if constexpr (kPairs) {
    for (int64_t i = 0; i < words; i += kLanes)
      hn::Store(hn::BitCast(Floats(), LoadHalves(head.data, 2 * i, dim)), Floats(), to + i);
  } else {
    hn::Store(hn::Zero(Floats()), Floats(), to + words - kLanes);
    CopyNumbers(head, dim, {to});
  }
}

// Writes twice `words`: in pairs of one number of each head, or as two rows of f32.
template <bool kPairs>
HWY_INLINE void CopyTwoHeads(Numbers first, Numbers second, int64_t dim, int64_t words, float* to) {
  if constexpr (kPairs) {
    for (int64_t i = 0; i < 2 * words; i += 2 * kLanes) {
      const auto low = LoadHalves(first.data, i, dim);
      const auto high = LoadHalves(second.data, i, dim);
      hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeLower(Halves(), low, high)), Floats(),
                to + i);
      hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeUpper(Halves(), low, high)), Floats(),
                to + i + kLanes);
    }
  } else {
    CopyHead<false>(first, dim, words, to);
    CopyHead<false>(second, dim, words, to + words);
  }
}

// `count` vectors of bf16 pairs that lie `stride` apart.
struct Pairs {
  // The sums of the squares of the first numbers, and of the second.
  HWY_INLINE std::array<Vector, 2> Squares() const {
    std::array sums{hn::Zero(Floats()), hn::Zero(Floats())};
    for (int64_t i = 0; i < count; ++i) {
      const Vector pairs = hn::Load(Floats(), words + i * stride);
      sums[0] = hn::MulAdd(FirstOfPair(pairs), FirstOfPair(pairs), sums[0]);
      sums[1] = hn::MulAdd(SecondOfPair(pairs), SecondOfPair(pairs), sums[1]);
    }
    return sums;
  }

  HWY_INLINE void Round(Vector first_factor, Vector second_factor) const {
    for (int64_t i = 0; i < count; ++i) {
      const Vector pairs = hn::Load(Floats(), words + i * stride);
      hn::Store(
          PairedIntegers(FirstOfPair(pairs), first_factor, SecondOfPair(pairs), second_factor),
          Floats(), words + i * stride);
    }
  }

  float* words;
  int64_t count, stride;
};

// What one integer stands for in heads with these squared lengths.
HWY_INLINE Vector UnitsOf(Vector squares) {
  // The addend keeps the unit of a head of zeros above zero.
  const Vector lengths = hn::Sqrt(hn::Add(squares, hn::Set(Floats(), 1e-20F)));
  return hn::Mul(lengths, hn::Set(Floats(), 1 / kInt16Length));
}

HWY_INLINE Vector Inverse(Vector x) { return hn::Div(hn::Set(Floats(), 1.0F), x); }

// Turns a head in each lane into integers, and returns their units.
HWY_INLINE Vector RoundColumns(Pairs heads) {
  const auto [first, second] = heads.Squares();
  const Vector units = UnitsOf(hn::Add(first, second));
  heads.Round(Inverse(units), Inverse(units));
  return units;
}

// Does the same for `count` heads from CopyHead(), or with kTogether = 2 from CopyTwoHeads().
// `units` has room for whole vectors.
template <int kTogether>
HWY_INLINE void RoundRows(float* heads, int64_t count, int64_t words, float* units) {
  const auto row = [&](int64_t head) {
    return Pairs{heads + head * words, kTogether * words / kLanes, kLanes};
  };
  for (int64_t head = 0; head < count; head += kTogether) {
    const auto [first, second] = row(head).Squares();
    units[head] = hn::ReduceSum(Floats(), kTogether == 1 ? hn::Add(first, second) : first);
    if constexpr (kTogether == 2) units[head + 1] = hn::ReduceSum(Floats(), second);
  }
  for (int64_t start = 0; start < count; start += kLanes) {
    const Vector own = UnitsOf(hn::LoadU(Floats(), units + start));
    hn::StoreU(own, Floats(), units + start);
    HWY_ALIGN float factors[kLanes];
    hn::Store(Inverse(own), Floats(), factors);
    for (int64_t i = 0; i < std::min(kLanes, count - start); i += kTogether)
      row(start + i).Round(hn::Set(Floats(), factors[i]),
                           hn::Set(Floats(), factors[i + kTogether - 1]));
  }
}

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
