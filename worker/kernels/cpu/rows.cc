#include "worker/kernels/cpu/rows.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/rows.cc"
#include "hwy/foreach_target.h"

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

void ConvolveRow(std::span<const float* const> taps, const float* weight, int64_t width,
                 float* out) {
  HWY_DYNAMIC_DISPATCH(Convolve)(taps, weight, width, out);
}

}  // namespace canvass::cpu
#endif
