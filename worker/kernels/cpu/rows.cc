#include "worker/kernels/cpu/rows.h"

#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/rows.cc"
#include "hwy/foreach_target.h"

#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kFetchAhead = 1024;  // Floats. The CPU itself stops fetching at each page's end.

HWY_INLINE float NormFactor(const float* x, int64_t width, float epsilon) {
  return 1 / std::sqrt(SumOfSquares(x, width) / static_cast<float>(width) + epsilon);
}

HWY_INLINE void Normalize(const float* x, const float* weight, float epsilon, int64_t width,
                          Numbers out) {
  const float scale = NormFactor(x, width, epsilon);
  ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
    const auto scaled = hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, scale));
    StoreNumbers(hn::Mul(scaled, hn::LoadU(tag, weight + i)), tag, out, i);
  });
}

void AddNorm(float* residual, const float* update, const float* weight, float epsilon,
             int64_t width, Numbers out) {
  if (update != nullptr) {
    ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
      Fetch(residual + i + kFetchAhead, 1);
      Fetch(update + i + kFetchAhead, 1);
      hn::StoreU(hn::Add(hn::LoadU(tag, residual + i), hn::LoadU(tag, update + i)), tag,
                 residual + i);
    });
  }
  Normalize(residual, weight, epsilon, width, out);
}

void NormRope(const float* x, const float* weight, float epsilon, const float* cos,
              const float* sin, int64_t half, int64_t heads, int64_t dim, Numbers out) {
  for (const float* end = x + heads * dim; x != end; x += dim, out = out + dim) {
    Fetch(x + kFetchAhead, dim);
    const float scale = weight == nullptr ? 1 : NormFactor(x, dim, epsilon);
    const auto normed = [&](auto tag, int64_t i) HWY_ATTR {
      const auto scaled = hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, scale));
      return weight == nullptr ? scaled : hn::Mul(scaled, hn::LoadU(tag, weight + i));
    };
    ForEachVector(half, [&](auto tag, int64_t i) HWY_ATTR {
      const auto first = normed(tag, i);
      const auto second = normed(tag, half + i);
      const auto c = hn::LoadU(tag, cos + i);
      const auto s = hn::LoadU(tag, sin + i);
      StoreNumbers(hn::NegMulAdd(second, s, hn::Mul(first, c)), tag, out, i);
      StoreNumbers(hn::MulAdd(first, s, hn::Mul(second, c)), tag, out, half + i);
    });
    ForEachVector(dim - 2 * half, [&](auto tag, int64_t i) HWY_ATTR {
      StoreNumbers(normed(tag, 2 * half + i), tag, out, 2 * half + i);
    });
  }
}

// factor * sigmoid(x)
template <typename Tag>
HWY_INLINE hn::Vec<Tag> TimesSigmoid(Tag tag, hn::Vec<Tag> factor, hn::Vec<Tag> x) {
  const auto exponent = hn::Mul(x, hn::Set(tag, -std::numbers::log2e_v<float>));
  const auto decay =
      PowerOfTwo(tag, hn::Max(hn::Set(tag, -115.0F), hn::Min(hn::Set(tag, 115.0F), exponent)));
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

template <Activation kActivation>
void GateWith(const float* gate, const float* up, int64_t rows, int64_t width, int64_t stride,
              Numbers out, int64_t out_stride) {
  for (int64_t row = 0; row < rows; ++row, out = out + out_stride) {
    ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
      const auto x = Activated(kActivation, tag, hn::LoadU(tag, gate + row * stride + i));
      StoreNumbers(up == nullptr ? x : hn::Mul(x, hn::LoadU(tag, up + row * stride + i)), tag, out,
                   i);
    });
  }
}

void Gate(Activation activation, const float* gate, const float* up, int64_t rows, int64_t width,
          int64_t stride, Numbers out, int64_t out_stride) {
  const auto with = activation == Activation::kSilu      ? GateWith<Activation::kSilu>
                    : activation == Activation::kSigmoid ? GateWith<Activation::kSigmoid>
                                                         : GateWith<Activation::kGeluTanh>;
  with(gate, up, rows, width, stride, out, out_stride);
}

void Copy(Numbers from, int64_t width, Numbers to) { CopyNumbers(from, width, to); }

float Dot(const float* x, Numbers y, int64_t width) {
  float total = 0;
  Vector sums = hn::Zero(Floats());
  int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes)
    sums = hn::MulAdd(hn::LoadU(Floats(), x + i), LoadNumbers(Floats(), y, i), sums);
  for (; i < width; ++i) total += x[i] * hn::GetLane(LoadNumbers(hn::CappedTag<float, 1>(), y, i));
  return total + hn::ReduceSum(Floats(), sums);
}

void TransposeAny(const uint32_t* from, int64_t rows, int64_t columns, uint32_t* to) {
  Transpose(reinterpret_cast<const float*>(from), rows, columns, reinterpret_cast<float*>(to));
}

// kCount vectors of a row from `i` on.
template <int kCount, typename Tag>
HWY_INLINE void ConvolveVectors(Tag tag, std::span<const float* const> taps, const float* weight,
                                int64_t width, int64_t i, float* out) {
  std::array<hn::Vec<Tag>, kCount> sums;
  HWY_UNROLL(8)
  for (auto& sum : sums) sum = hn::Zero(tag);
  Fetch(taps.back() + i + kFetchAhead, kCount * kLanes);
  Fetch(out + i + kFetchAhead, kCount * kLanes);
  for (const float* tap : taps) {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v) {
      const int64_t at = i + v * kLanes;
      sums[v] = hn::MulAdd(hn::LoadU(tag, tap + at), hn::LoadU(tag, weight + at), sums[v]);
    }
    weight += width;
  }
  HWY_UNROLL(8)
  for (int v = 0; v < kCount; ++v)
    hn::StoreU(TimesSigmoid(tag, sums[v], sums[v]), tag, out + i + v * kLanes);
}

void Convolve(std::span<const float* const> taps, const float* weight, int64_t width, float* out) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= width; i += 4 * kLanes)
    ConvolveVectors<4>(Floats(), taps, weight, width, i, out);
  ForEachVector(width - i, [&](auto tag, int64_t rest) HWY_ATTR {
    ConvolveVectors<1>(tag, taps, weight, width, i + rest, out);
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
HWY_EXPORT(Copy);
HWY_EXPORT(Dot);
HWY_EXPORT(TransposeAny);

void AddNormRow(float* residual, const float* update, const float* weight, float epsilon,
                int64_t width, Numbers out) {
  HWY_DYNAMIC_DISPATCH(AddNorm)(residual, update, weight, epsilon, width, out);
}

void NormRopeRow(const float* x, const float* weight, float epsilon, const float* cos,
                 const float* sin, int64_t pairs, int64_t heads, int64_t dim, Numbers out) {
  HWY_DYNAMIC_DISPATCH(NormRope)(x, weight, epsilon, cos, sin, pairs, heads, dim, out);
}

void GateRows(Activation activation, const float* gate, const float* up, int64_t rows,
              int64_t width, int64_t stride, Numbers out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(Gate)(activation, gate, up, rows, width, stride, out, out_stride);
}

void CopyRow(Numbers from, int64_t width, Numbers to) {
  HWY_DYNAMIC_DISPATCH(Copy)(from, width, to);
}

float DotRows(const float* x, Numbers y, int64_t width) {
  return HWY_DYNAMIC_DISPATCH(Dot)(x, y, width);
}

void TransposeWords(const uint32_t* from, int64_t rows, int64_t columns, uint32_t* to) {
  HWY_DYNAMIC_DISPATCH(TransposeAny)(from, rows, columns, to);
}

void ConvolveRow(std::span<const float* const> taps, const float* weight, int64_t width,
                 float* out) {
  HWY_DYNAMIC_DISPATCH(Convolve)(taps, weight, width, out);
}

}  // namespace canvass::cpu
#endif
