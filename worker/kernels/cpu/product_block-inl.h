// The inner loop of every product. Highway includes this once for each instruction set.
#if defined(CANVASS_PRODUCT_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CANVASS_PRODUCT_BLOCK_INL_H
#undef CANVASS_PRODUCT_BLOCK_INL_H
#else
#define CANVASS_PRODUCT_BLOCK_INL_H
#endif

#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {

using InputBytes = hn::Repartition<uint8_t, Floats>;
using WeightBytes = hn::Repartition<int8_t, Floats>;
using Shorts = hn::Repartition<int16_t, Floats>;

// The first and the second bf16 number of each word. A Vector stands here for any 32 bits a lane.
HWY_INLINE Vector FirstOfPair(Vector pairs) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Integers(), pairs)));
}

HWY_INLINE Vector SecondOfPair(Vector pairs) {
  return hn::And(pairs, hn::BitCast(Floats(), hn::Set(Integers(), ~0xffff)));
}

// sum + x * weights, word by word.
//
// The bf16 and VNNI instructions are spelt out because Highway has them only in further targets.
// Those would compile every kernel twice more, and leave out Cascade Lake and AVX-VNNI. Narrower
// vectors imitate them, so that any CPU can test what is built on them.
template <Arithmetic kArithmetic>
HWY_INLINE Vector AddProducts(Vector sum, Vector x, Vector weights) {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare the text of an asm statement.
  if constexpr (kArithmetic == Arithmetic::kBf16 && HWY_TARGET == HWY_AVX3) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
  } else if constexpr (kArithmetic == Arithmetic::kBf16) {
    sum = hn::MulAdd(SecondOfPair(x), SecondOfPair(weights), sum);
    sum = hn::MulAdd(FirstOfPair(x), FirstOfPair(weights), sum);
  } else if constexpr (kArithmetic == Arithmetic::kInt8 && HWY_TARGET == HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
  } else if constexpr (kArithmetic == Arithmetic::kInt8 && HWY_TARGET == HWY_AVX2) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(weights.raw));
  } else if constexpr (kArithmetic == Arithmetic::kInt8) {
    sum = hn::BitCast(Floats(), hn::SumOfMulQuadAccumulate(Integers(), hn::BitCast(InputBytes(), x),
                                                           hn::BitCast(WeightBytes(), weights),
                                                           hn::BitCast(Integers(), sum)));
  } else if constexpr (kArithmetic == Arithmetic::kInt16 && HWY_TARGET == HWY_AVX3) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
  } else if constexpr (kArithmetic == Arithmetic::kInt16) {
    const auto pairs = hn::WidenMulPairwiseAdd(Integers(), hn::BitCast(Shorts(), x),
                                               hn::BitCast(Shorts(), weights));
    sum = hn::BitCast(Floats(), hn::Add(hn::BitCast(Integers(), sum), pairs));
  } else if constexpr (kArithmetic == Arithmetic::kShortSums) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(Shorts(), hn::BitCast(InputBytes(), x),
                                                  hn::BitCast(WeightBytes(), weights));
    sum = hn::BitCast(Floats(), hn::Add(hn::BitCast(Shorts(), sum), pairs));
  } else {
    sum = hn::MulAdd(x, weights, sum);
  }
  return sum;
}

// A [kRows, kVectors * kLanes] block of a matrix product, held in registers. Each sum takes its
// terms strictly in order, so it does not depend on where in which block it lies.
template <int kRows, int kVectors = 2, Arithmetic kArithmetic = Arithmetic::kF32>
struct ProductBlock {
  using Row = std::array<Vector, kVectors>;

  // Calls step(row, vector, sum) for each sum.
  template <typename Step>
  HWY_INLINE void ForEach(const Step& step) {
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) step(row, v, sums[row][v]);
    }
  }

  HWY_INLINE void Clear() {
    ForEach([](int /*row*/, int /*v*/, Vector& sum) HWY_ATTR { sum = hn::Zero(Floats()); });
  }

  // The rows lie `stride` apart.
  HWY_INLINE void Load(const float* from, int64_t stride = kVectors * kLanes) {
    ForEach([&](int row, int v, Vector& sum)
                HWY_ATTR { sum = hn::LoadU(Floats(), from + row * stride + v * kLanes); });
  }

  HWY_INLINE void Store(float* to, int64_t stride = kVectors * kLanes) {
    ForEach([&](int row, int v, Vector& sum)
                HWY_ATTR { hn::StoreU(sum, Floats(), to + row * stride + v * kLanes); });
  }

  HWY_INLINE void Scale(const Row& factors) {
    ForEach([&](int /*row*/, int v, Vector& sum) HWY_ATTR { sum = hn::Mul(sum, factors[v]); });
  }

  template <typename T>
  static HWY_INLINE Row LoadRow(const T* words) {
    Row row;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      row[v] = hn::LoadU(Floats(), reinterpret_cast<const float*>(words) + v * kLanes);
    return row;
  }

  // Adds the word column[row * stride] times `right` to each row.
  template <typename T>
  HWY_INLINE void AddOuter(const T* column, int64_t stride, const Row& right) {
    ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      float word = 0;
      hwy::CopySameSize(column + row * stride, &word);
      sum = AddProducts<kArithmetic>(sum, hn::Set(Floats(), word), right[v]);
    });
  }

  template <typename T>
  HWY_INLINE void AddOuter(const T* column, int64_t stride, const T* right) {
    AddOuter(column, stride, LoadRow(right));
  }

  Vector sums[kRows][kVectors];
};

}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
