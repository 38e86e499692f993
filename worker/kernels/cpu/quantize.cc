#include "worker/kernels/cpu/quantize.h"

#include <array>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/quantize.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

// Without these, the mean of a block would land on one number.
alignas(64) constexpr auto kSigns = [] {
  std::array<float, 1024> signs{};
  uint32_t state = 1;
  for (float& sign : signs) sign = (state = state * 1664525 + 1013904223) >> 31 == 0 ? 1 : -1;
  return signs;
}();

constexpr int64_t kFetchAhead = 2048;  // Numbers.

// The steps of the transform that stay within a vector.
template <size_t kCount>
HWY_INLINE void RotateLanes(Bundle<Floats, kCount>& values) {
  const Floats tag;
  const auto lane = hn::Iota(Integers(), 0);
  HWY_UNROLL(4)
  for (int step = 1; step < kLanes; step *= 2) {
    const auto bit = hn::Set(Integers(), step);
    const Vector sign = hn::IfThenElse(hn::RebindMask(tag, hn::TestBit(lane, bit)),
                                       hn::Set(tag, -1.0F), hn::Set(tag, 1.0F));
    const auto partners = hn::IndicesFromVec(tag, hn::Xor(lane, bit));
    ForBundle<kCount>([&](size_t i) HWY_ATTR {
      values[i] = hn::MulAdd(values[i], sign, hn::TableLookupLanes(values[i], partners));
    });
  }
}

// The steps among the vectors.
template <size_t kCount>
HWY_INLINE void RotateVectors(Bundle<Floats, kCount>& values) {
  HWY_UNROLL(3)
  for (size_t step = 1; step < kCount; step *= 2) {
    ForBundle<kCount>([&](size_t i) HWY_ATTR {
      if ((i & step) != 0) return;
      const Vector first = values[i];
      values[i] = hn::Add(first, values[i + step]);
      values[i + step] = hn::Sub(first, values[i + step]);
    });
  }
}

// The first steps of one block, among kCount neighbouring vectors.
template <size_t kCount>
void StartBlock(const hwy::bfloat16_t* x, int64_t block, float* out) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  for (int64_t first = 0; first < block; first += kCount * kLanes) {
    Fetch(x + first + kFetchAhead, kCount * kLanes);
    Bundle<Floats, kCount> values;
    ForBundle<kCount>([&](size_t i) HWY_ATTR {
      const size_t at = first + i * kLanes;
      values[i] = hn::Mul(hn::PromoteTo(Floats(), hn::LoadU(narrow, x + at)),
                          hn::Load(Floats(), &kSigns[at]));
    });
    RotateLanes(values);
    RotateVectors(values);
    ForBundle<kCount>([&](size_t i)
                          HWY_ATTR { hn::Store(values[i], Floats(), out + first + i * kLanes); });
  }
}

// Its next steps, among kCount vectors that lie `stride` apart.
template <size_t kCount>
void ContinueBlock(float* x, int64_t block, int64_t stride) {
  for (float* group = x; group != x + block; group += kCount * stride) {
    for (float* at = group; at != group + stride; at += kLanes) {
      Bundle<Floats, kCount> values;
      ForBundle<kCount>([&](size_t i)
                            HWY_ATTR { values[i] = hn::Load(Floats(), at + i * stride); });
      RotateVectors(values);
      ForBundle<kCount>([&](size_t i)
                            HWY_ATTR { hn::Store(values[i], Floats(), at + i * stride); });
    }
  }
}

void RotateBlock(const hwy::bfloat16_t* x, int64_t block, float* out) {
  const bool wide = block >= 8 * kLanes;
  (wide ? StartBlock<8> : StartBlock<1>)(x, block, out);
  int64_t stride = wide ? 8 * kLanes : kLanes;
  for (; 8 * stride <= block; stride *= 8) ContinueBlock<8>(out, block, stride);
  if (4 * stride == block) ContinueBlock<4>(out, block, stride);
  if (2 * stride == block) ContinueBlock<2>(out, block, stride);
}

void Rotate(Numbers x, int64_t width, float* out) {
  const int64_t block = RotatedBlock(width);
  if (block == 1) return CopyNumbers(x, width, {out});
  HWY_ASSERT(x.bf16);
  for (int64_t first = 0; first < width; first += block)
    RotateBlock(static_cast<const hwy::bfloat16_t*>(x.data) + first, block, out + first);
}

constexpr int64_t kShortSumBytes = sizeof(Word) * kShortSumWords;

// Zeros follow it, up to a whole vector and a whole short sum. It lasts until the next call.
const float* Rotated(Numbers x, int64_t width) {
  constexpr int64_t kPadding = std::max(kLanes, kShortSumBytes);
  thread_local hwy::AlignedVector<float> buffer;
  buffer.resize(std::max<size_t>(buffer.size(), width + kPadding));
  Rotate(x, width, buffer.data());
  std::fill_n(&buffer[width], kPadding, 0);
  return buffer.data();
}

float LargestMagnitude(const float* row, int64_t width) {
  // As integers, magnitudes keep their order, and NaN is above them all.
  auto tops = hn::Zero(Integers());
  for (int64_t i = 0; i < width; i += kLanes)
    tops = hn::Max(tops, hn::BitCast(Integers(), hn::Abs(hn::Load(Floats(), row + i))));
  return std::bit_cast<float>(hn::ReduceMax(Integers(), tops));
}

// The most that the weights of one sign in one short sum come to.
float LargestShortSum(const float* row, int64_t width) {
  const hn::FixedTag<float, 4> word;
  auto tops = hn::Zero(word);
  for (int64_t i = 0; i < width; i += kShortSumBytes) {
    auto above = hn::Zero(word);
    auto below = above;
    for (int64_t j = 0; j < kShortSumWords; ++j) {
      const auto weights = hn::Load(word, row + i + 4 * j);
      above = hn::Add(above, hn::Max(weights, hn::Zero(word)));
      below = hn::Sub(below, hn::Min(weights, hn::Zero(word)));
    }
    for (const auto sums : {above, below})
      tops = hn::Max(tops, hn::Add(sums, hn::Reverse2(word, sums)));
  }
  return hn::ReduceMax(word, tops);
}

// Stores each number plus `offset`, modulo 256.
float Round(const float* row, int64_t width, float unit, int offset, uint8_t* out) {
  if (unit < 1e-30F) unit = 1e-30F;
  const float inverse = 1 / unit;
  // Adding this rounds a number, and leaves it in the lowest bits.
  const float rounder = 0x1.8p23F + static_cast<float>(offset);
  const auto round = [=](auto tag, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(tag)> words;
    const hn::Rebind<uint8_t, decltype(tag)> bytes;
    const auto rounded =
        hn::MulAdd(hn::LoadU(tag, row + i), hn::Set(tag, inverse), hn::Set(tag, rounder));
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(words, rounded)), bytes, out + i);
  };
  int64_t first = 0;
  for (; first + 4 * kLanes <= width; first += 4 * kLanes) {
    Fetch(out + first + kFetchAhead, 1);
    ForBundle<4>([&](size_t v) HWY_ATTR { round(Floats(), first + v * kLanes); });
  }
  ForEachVector(width - first, [&](auto tag, int64_t i) HWY_ATTR { round(tag, first + i); });
  return std::isfinite(unit) ? unit : NAN;
}

float RoundInputs(Arithmetic arithmetic, Numbers x, int64_t width, uint8_t* out) {
  const float* row = Rotated(x, width);
  const int range = InputRange(arithmetic);
  return Round(row, width, LargestMagnitude(row, width) / static_cast<float>(range), range, out);
}

float RoundWeights(Arithmetic arithmetic, Numbers x, int64_t width, int8_t* out) {
  const float* row = Rotated(x, width);
  float unit = LargestMagnitude(row, width) / INT8_MAX;
  if (arithmetic == Arithmetic::kShortSums) {
    // No inputs can then overflow a sum. Rounding adds up to a half to each weight in it.
    const int most = INT16_MAX / (2 * InputRange(arithmetic)) - kShortSumWords;
    unit = std::max(unit, LargestShortSum(row, width) / static_cast<float>(most));
  }
  return Round(row, width, unit, 0, reinterpret_cast<uint8_t*>(out));
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(RoundInputs);
HWY_EXPORT(RoundWeights);

float QuantizeInputs(Arithmetic arithmetic, Numbers x, int64_t width, uint8_t* out) {
  return HWY_DYNAMIC_DISPATCH(RoundInputs)(arithmetic, x, width, out);
}

float QuantizeWeights(Arithmetic arithmetic, Numbers x, int64_t width, int8_t* out) {
  return HWY_DYNAMIC_DISPATCH(RoundWeights)(arithmetic, x, width, out);
}

}  // namespace canvass::cpu
#endif
