#include "worker/kernels/cpu/rows.h"

#include <cmath>

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/rows.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "hwy/contrib/math/math-inl.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

void Normalize(const float* x, const float* weight, float epsilon, int64_t width, Numbers out) {
  const float mean = SumOfSquares(x, width) / static_cast<float>(width);
  const float scale = 1 / std::sqrt(mean + epsilon);
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    const auto scaled = hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, scale));
    StoreNumbers(hn::Mul(scaled, hn::LoadU(tag, weight + i)), tag, out, i);
  });
}

void AddNorm(float* residual, const float* update, const float* weight, float epsilon,
             int64_t width, Numbers out) {
  if (update != nullptr) {
    ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
      hn::StoreU(hn::Add(hn::LoadU(tag, residual + i), hn::LoadU(tag, update + i)), tag,
                 residual + i);
    });
  }
  Normalize(residual, weight, epsilon, width, out);
}

void NormRope(float* x, const float* weight, float epsilon, const float* cos, const float* sin,
              int64_t half, int64_t width, Numbers out) {
  if (weight != nullptr) Normalize(x, weight, epsilon, width, {x});
  CopyNumbers({x + 2 * half}, width - 2 * half, out + 2 * half);
  ForEachVector(half, [&](auto tag, int64_t i) HWY_ATTR {
    const auto first = hn::LoadU(tag, x + i);
    const auto second = hn::LoadU(tag, x + half + i);
    const auto c = hn::LoadU(tag, cos + i);
    const auto s = hn::LoadU(tag, sin + i);
    StoreNumbers(hn::NegMulAdd(second, s, hn::Mul(first, c)), tag, out, i);
    StoreNumbers(hn::MulAdd(first, s, hn::Mul(second, c)), tag, out, half + i);
  });
}

// factor * sigmoid(x)
template <typename Tag>
HWY_INLINE hn::Vec<Tag> TimesSigmoid(Tag tag, hn::Vec<Tag> factor, hn::Vec<Tag> x) {
  // The clamp keeps Exp inside its valid range.
  const auto decay = hn::Exp(tag, hn::Min(hn::Neg(x), hn::Set(tag, 80.0F)));
  return hn::Div(factor, hn::Add(hn::Set(tag, 1.0F), decay));
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> Activated(Activation activation, Tag tag, hn::Vec<Tag> x) {
  if (activation == Activation::kSilu) return TimesSigmoid(tag, x, x);
  if (activation == Activation::kSigmoid) return TimesSigmoid(tag, hn::Set(tag, 1.0F), x);
  // (1 + tanh(y)) / 2 is sigmoid(2 y), and y is sqrt(2 / pi) (x + 0.044715 x^3).
  constexpr float kSlope = 1.5957691216F;
  const auto slope =
      hn::MulAdd(hn::Mul(x, x), hn::Set(tag, kSlope * 0.044715F), hn::Set(tag, kSlope));
  return TimesSigmoid(tag, x, hn::Mul(x, slope));
}

void Gate(Activation activation, const float* gate, const float* up, int64_t width, Numbers out) {
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    const auto x = Activated(activation, tag, hn::LoadU(tag, gate + i));
    StoreNumbers(up == nullptr ? x : hn::Mul(x, hn::LoadU(tag, up + i)), tag, out, i);
  });
}

void Scale(float* x, int64_t width, float factor) {
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, factor)), tag, x + i);
  });
}

// Without these, the mean of a block would land on one number.
constexpr auto kSigns = [] {
  std::array<float, 1024> signs{};
  uint32_t state = 1;
  for (float& sign : signs) sign = (state = state * 1664525 + 1013904223) >> 31 == 0 ? 1 : -1;
  return signs;
}();

void Rotate(float* x, int64_t block) {
  const Floats tag;
  const hn::RebindToSigned<Floats> integers;
  const auto lane = hn::Iota(integers, 0);
  for (int64_t i = 0; i < block; i += kLanes) {
    Vector values = hn::Mul(hn::LoadU(tag, x + i), hn::LoadU(tag, kSigns.data() + i));
    HWY_UNROLL(4)
    for (int step = 1; step < kLanes; step *= 2) {
      const auto bit = hn::Set(integers, step);
      const Vector sign = hn::IfThenElse(hn::RebindMask(tag, hn::TestBit(lane, bit)),
                                         hn::Set(tag, -1.0F), hn::Set(tag, 1.0F));
      values = hn::MulAdd(
          values, sign, hn::TableLookupLanes(values, hn::IndicesFromVec(tag, hn::Xor(lane, bit))));
    }
    hn::StoreU(values, tag, x + i);
  }
  for (int64_t step = kLanes; step < block; step *= 2) {
    for (float* pair = x; pair != x + block; pair += 2 * step) {
      for (int64_t i = 0; i < step; i += kLanes) {
        const Vector first = hn::LoadU(tag, pair + i);
        const Vector second = hn::LoadU(tag, pair + step + i);
        hn::StoreU(hn::Add(first, second), tag, pair + i);
        hn::StoreU(hn::Sub(first, second), tag, pair + step + i);
      }
    }
  }
}

float Quantize(Numbers x, int64_t width, int most, int offset, uint8_t* out) {
  thread_local hwy::AlignedVector<float> buffer;
  buffer.resize(std::max<size_t>(buffer.size(), width + kLanes));
  float* row = buffer.data();
  CopyNumbers(x, width, {row});
  std::fill_n(row + width, kLanes, 0);
  const int64_t block = RotatedBlock(width);
  for (int64_t i = 0; block > 1 && i < width; i += block) Rotate(row + i, block);

  Vector top = hn::Zero(Floats());
  for (int64_t i = 0; i < width; i += kLanes)
    top = hn::Max(top, hn::Abs(hn::Load(Floats(), row + i)));
  const float unit = std::max(hn::ReduceMax(Floats(), top), 1e-30F) / static_cast<float>(most);
  const float inverse = 1 / unit;
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    const hn::RebindToSigned<decltype(tag)> integers;
    const hn::RebindToUnsigned<decltype(tag)> words;
    const hn::Rebind<uint8_t, decltype(tag)> bytes;
    const auto rounded = hn::NearestInt(hn::Mul(hn::LoadU(tag, row + i), hn::Set(tag, inverse)));
    hn::StoreU(
        hn::TruncateTo(bytes, hn::BitCast(words, hn::Add(rounded, hn::Set(integers, offset)))),
        bytes, out + i);
  });
  // A number that is not finite must not pass for an ordinary one.
  return std::isfinite(SumOfSquares(row, width)) ? unit : NAN;
}

void Convolve(std::span<const float* const> taps, const float* weight, int64_t width, float* out) {
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    auto sum = hn::Zero(tag);
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      sum =
          hn::MulAdd(hn::LoadU(tag, taps[tap] + i), hn::LoadU(tag, weight + tap * width + i), sum);
    }
    hn::StoreU(TimesSigmoid(tag, sum, sum), tag, out + i);
  });
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(AddNorm);
HWY_EXPORT(NormRope);
HWY_EXPORT(Gate);
HWY_EXPORT(Convolve);
HWY_EXPORT(Quantize);
HWY_EXPORT(Scale);

void AddNormRow(float* residual, const float* update, const float* weight, float epsilon,
                int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(AddNorm)(residual, update, weight, epsilon, width, out);
}

void NormRopeRow(float* x, const float* weight, float epsilon, const float* cos, const float* sin,
                 int64_t pairs, int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(NormRope)(x, weight, epsilon, cos, sin, pairs, width, out);
}

void GateRow(Activation activation, const float* gate, const float* up, int64_t width,
             Numbers out) {
  HWY_DYNAMIC_DISPATCH(Gate)(activation, gate, up, width, out);
}

float QuantizeRow(Numbers x, int64_t width, int most, int offset, uint8_t* out) {
  return HWY_DYNAMIC_DISPATCH(Quantize)(x, width, most, offset, out);
}

void ScaleRow(float* x, int64_t width, float factor) {
  HWY_DYNAMIC_DISPATCH(Scale)(x, width, factor);
}

void ConvolveRow(std::span<const float* const> taps, const float* weight, int64_t width,
                 float* out) {
  HWY_DYNAMIC_DISPATCH(Convolve)(taps, weight, width, out);
}

}  // namespace canvass::cpu
#endif
