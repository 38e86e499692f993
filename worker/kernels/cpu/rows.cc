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

void AddNorm(float* residual, const float* update, const float* weight, float epsilon,
             int64_t width, Numbers out) {
  if (update != nullptr) {
    ForEachVector(width, [&](auto tag, int64_t i) HWY_ATTR {
      Fetch(update + i + kFetchAhead, 1);
      hn::StoreU(hn::Add(hn::LoadU(tag, residual + i), hn::LoadU(tag, update + i)), tag,
                 residual + i);
    });
  }
  const float scale = NormFactor(residual, width, epsilon);
  const auto normed = [&](auto tag, int64_t i) HWY_ATTR {
    const auto scaled = hn::Mul(hn::LoadU(tag, residual + i), hn::Set(tag, scale));
    return hn::Mul(scaled, hn::LoadU(tag, weight + i));
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    // The next row follows this one.
    Fetch(residual + width + i, 2 * kLanes);
    Fetch(out + (width + i), 2 * kLanes);
    StoreTwo(normed(Floats(), i), normed(Floats(), i + kLanes), out, i);
  }
  ForEachVector(width - i, [&](auto tag, int64_t rest) HWY_ATTR {
    StoreNumbers(normed(tag, i + rest), tag, out, i + rest);
  });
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

// Multiplies each factor by the sigmoid of its x.
template <Precision kPrecision, typename Tag, size_t kCount>
HWY_INLINE void TimesSigmoid(Tag tag, Bundle<Tag, kCount>& factors, Bundle<Tag, kCount> x) {
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    const auto exponent = hn::Mul(x[i], hn::Set(tag, -std::numbers::log2e_v<float>));
    x[i] = hn::Max(hn::Set(tag, -115.0F), hn::Min(hn::Set(tag, 115.0F), exponent));
  });
  RaiseTwo<kPrecision>(tag, x);
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    const auto divisor = hn::Add(hn::Set(tag, 1.0F), x[i]);
    // Only AVX-512 divides slowly, and only its estimate is the same on every make of CPU.
    factors[i] = kPrecision == Precision::kRough && kLanes == 16
                     ? hn::Mul(factors[i], hn::ApproximateReciprocal(divisor))
                     : hn::Div(factors[i], divisor);
  });
}

// activation(gate) * up (if not null), from `first` on.
template <Activation kActivation, Precision kPrecision, size_t kCount, typename Tag>
HWY_INLINE Bundle<Tag, kCount> Gated(Tag tag, const float* gate, const float* up, int64_t first) {
  Bundle<Tag, kCount> x, results;
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    x[i] = hn::LoadU(tag, gate + first + i * kLanes);
    results[i] = kActivation == Activation::kSigmoid ? hn::Set(tag, 1.0F) : x[i];
    if constexpr (kActivation == Activation::kGeluTanh) {
      // (1 + tanh(y)) / 2 is sigmoid(2 y), and y is sqrt(2 / pi) (x + 0.044715 x^3).
      constexpr float kSlope = 1.5957691216F;
      const auto square = hn::Mul(x[i], x[i]);
      x[i] =
          hn::Mul(x[i], hn::MulAdd(square, hn::Set(tag, kSlope * 0.044715F), hn::Set(tag, kSlope)));
    }
  });
  TimesSigmoid<kPrecision>(tag, results, x);
  if (up == nullptr) return results;
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    results[i] = hn::Mul(results[i], hn::LoadU(tag, up + first + i * kLanes));
  });
  return results;
}

template <Activation kActivation, Precision kPrecision>
void GateWith(const float* gate, const float* up, int64_t rows, int64_t width, int64_t stride,
              Numbers out, int64_t out_stride) {
  constexpr int64_t kCount = kLanes == 16 ? 4 : 2;  // The width of a panel.
  out.bf16 = kPrecision == Precision::kRough;
  for (int64_t row = 0; row < rows; ++row, out = out + out_stride) {
    int64_t i = 0;
    for (; i + kCount * kLanes <= width; i += kCount * kLanes) {
      const auto results =
          Gated<kActivation, kPrecision, kCount>(Floats(), gate, up, row * stride + i);
      HWY_UNROLL(2)
      for (int v = 0; v < kCount; v += 2) StoreTwo(results[v], results[v + 1], out, i + v * kLanes);
    }
    ForEachVector(width - i, [&](auto tag, int64_t rest) HWY_ATTR {
      const auto result = Gated<kActivation, kPrecision, 1>(tag, gate, up, row * stride + i + rest);
      StoreNumbers(result[0], tag, out, i + rest);
    });
  }
}

template <Precision kPrecision>
auto GateFor(Activation activation) {
  return activation == Activation::kSilu      ? GateWith<Activation::kSilu, kPrecision>
         : activation == Activation::kSigmoid ? GateWith<Activation::kSigmoid, kPrecision>
                                              : GateWith<Activation::kGeluTanh, kPrecision>;
}

void Gate(Activation activation, const float* gate, const float* up, int64_t rows, int64_t width,
          int64_t stride, Numbers out, int64_t out_stride) {
  const auto with =
      out.bf16 ? GateFor<Precision::kRough>(activation) : GateFor<Precision::kFull>(activation);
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
  Bundle<Tag, kCount> sums;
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
  TimesSigmoid<Precision::kFull>(tag, sums, sums);
  HWY_UNROLL(8)
  for (int v = 0; v < kCount; ++v) hn::StoreU(sums[v], tag, out + i + v * kLanes);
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
