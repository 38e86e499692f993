#include "worker/kernels/cpu/rows.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/rows.cc"
#include "hwy/foreach_target.h"

#include "hwy/contrib/math/math-inl.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {

void Normalize(const float* x, const float* weight, float epsilon, int64_t width, Numbers out) {
  Vector squares = hn::Zero(Floats());
  for (int64_t i = 0; i < width; i += kLanes) {
    const Vector values =
        i + kLanes <= width ? hn::LoadU(Floats(), x + i) : hn::LoadN(Floats(), x + i, width - i);
    squares = hn::MulAdd(values, values, squares);
  }
  const float mean = hn::ReduceSum(Floats(), squares) / static_cast<float>(width);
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
              int64_t width, Numbers out) {
  if (weight != nullptr) Normalize(x, weight, epsilon, width, {x});
  const int64_t half = width / 2;
  ForEachVector(half, [&](auto tag, int64_t i) HWY_ATTR {
    const auto first = hn::LoadU(tag, x + i);
    const auto second = hn::LoadU(tag, x + half + i);
    const auto c = hn::LoadU(tag, cos + i);
    const auto s = hn::LoadU(tag, sin + i);
    StoreNumbers(hn::NegMulAdd(second, s, hn::Mul(first, c)), tag, out, i);
    StoreNumbers(hn::MulAdd(first, s, hn::Mul(second, c)), tag, out, half + i);
  });
}

void SwiGlu(const float* gate, const float* up, int64_t width, Numbers out) {
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    const auto x = hn::LoadU(tag, gate + i);
    // The clamp keeps Exp inside its valid range.
    const auto decay = hn::Exp(tag, hn::Min(hn::Neg(x), hn::Set(tag, 80.0F)));
    const auto silu = hn::Div(x, hn::Add(hn::Set(tag, 1.0F), decay));
    StoreNumbers(hn::Mul(silu, hn::LoadU(tag, up + i)), tag, out, i);
  });
}

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(AddNorm);
HWY_EXPORT(NormRope);
HWY_EXPORT(SwiGlu);

void AddNormRow(float* residual, const float* update, const float* weight, float epsilon,
                int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(AddNorm)(residual, update, weight, epsilon, width, out);
}

void NormRopeRow(float* x, const float* weight, float epsilon, const float* cos, const float* sin,
                 int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(NormRope)(x, weight, epsilon, cos, sin, width, out);
}

void SwiGluRow(const float* gate, const float* up, int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(SwiGlu)(gate, up, width, out);
}

}  // namespace canvass::cpu
#endif
