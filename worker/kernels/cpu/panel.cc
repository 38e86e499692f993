#include "worker/kernels/cpu/panel.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/panel.cc"
#include "hwy/foreach_target.h"

#include "worker/kernels/cpu/product_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = kLanes == 16 ? 4 : 2;  // AVX-512 has twice the registers.
constexpr int64_t kColumns = kVectors * kLanes;
constexpr int64_t kLineBytes = 64;

// As many rows as leave registers for the operands.
constexpr int RowsOf(Arithmetic arithmetic) { return arithmetic == Arithmetic::kShortSums ? 3 : 6; }

constexpr int WordsPerStep(Arithmetic arithmetic) {
  return IsInteger(arithmetic) ? kShortSumWords : 1;
}

// Brings memory into the second-level cache, a little at each step.
struct Fetcher {
  // A fetch takes the place of a load, so there is only one where that covers the step.
  template <int kWords>
  HWY_INLINE void Step() {
    __builtin_prefetch(at, 0, 2);
    if (kWords > 1 && kWords * word_bytes > kLineBytes) {
      HWY_UNROLL(4)
      for (int word = 1; word < kWords; ++word) __builtin_prefetch(at + word * word_bytes, 0, 2);
    }
    at += kWords * word_bytes;
  }

  const char* at;
  int64_t word_bytes;  // What it fetches for each word of depth.
};

template <Arithmetic kArithmetic, typename Block>
HWY_INLINE void AddStep(Block& block, const Word*& x, int64_t stride, const Word* weights,
                        Fetcher& fetcher) {
  constexpr int kWords = WordsPerStep(kArithmetic);
  const auto add_to = [&](Block& sums) HWY_ATTR {
    HWY_UNROLL(4)
    for (int word = 0; word < kWords; ++word) sums.AddOuter(x++, stride, weights + word * kColumns);
  };
  fetcher.Step<kWords>();
  if constexpr (kArithmetic == Arithmetic::kShortSums) {
    Block shorts;
    shorts.Clear();
    add_to(shorts);
    block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      const auto halves = hn::BitCast(Shorts(), shorts.sums[row][v]);
      const auto whole = hn::WidenMulPairwiseAdd(Integers(), halves, hn::Set(Shorts(), 1));
      sum = hn::BitCast(Floats(), hn::Add(hn::BitCast(Integers(), sum), whole));
    });
  } else if constexpr (kArithmetic == Arithmetic::kWidenedBf16) {
    auto row = Block::LoadRow(weights);
    HWY_UNROLL(4)
    for (Vector& pair : row) pair = FirstOfPair(pair);
    block.AddOuter(x++, stride, row);
    asm("" : "+r"(weights));  // Loading them again frees the registers that held them.
    row = Block::LoadRow(weights);
    HWY_UNROLL(4)
    for (Vector& pair : row) pair = SecondOfPair(pair);
    block.AddOuter(x++, stride, row);
  } else {
    add_to(block);
  }
}

template <Arithmetic kArithmetic, int kRows>
HWY_NOINLINE void MultiplyRows(const PanelProduct& p, int64_t first, Fetcher fetcher) {
  if constexpr (kRows > 1) {
    if (p.rows - first < kRows) return MultiplyRows<kArithmetic, kRows - 1>(p, first, fetcher);
  }
  ProductBlock<kRows, kVectors, kArithmetic> block;
  if (p.resume) {
    block.Load(p.sums + first * kColumns);
  } else {
    block.Clear();
  }
  const int64_t stride = p.stride;
  const Word* x = p.x + first * stride;
  const Word* end = p.weights + p.depth * kColumns;
  constexpr int64_t kStep = WordsPerStep(kArithmetic) * kColumns;
  for (const Word* weights = p.weights; weights != end; weights += kStep)
    AddStep<kArithmetic>(block, x, stride, weights, fetcher);
  if (p.results == nullptr) return block.Store(p.sums + first * kColumns);

  const PanelResults r = *p.results;
  block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
    Vector result = sum;
    if constexpr (IsInteger(kArithmetic)) {
      const auto offset = hn::LoadU(Integers(), r.offsets + v * kLanes);
      result = hn::ConvertTo(Floats(), hn::Add(hn::BitCast(Integers(), sum), offset));
      result = hn::Mul(result, hn::LoadU(Floats(), r.scales + v * kLanes));
      result = hn::Mul(result, hn::Set(Floats(), r.row_scales[first + row]));
    }
    if (r.bias != nullptr) result = hn::Add(result, hn::LoadU(Floats(), r.bias + v * kLanes));
    hn::StoreU(result, Floats(), r.out + (first + row) * r.stride + v * kLanes);
  });
}

template <Arithmetic kArithmetic>
void MultiplyWith(const PanelProduct& product) {
  constexpr int kRows = RowsOf(kArithmetic);
  // The blocks of rows share out the fetching of as many weights as they read.
  const int64_t blocks = hwy::DivCeil(product.rows, kRows);
  Fetcher fetcher{reinterpret_cast<const char*>(product.upcoming),
                  std::min<int64_t>(kLineBytes, hwy::DivCeil(kColumns * sizeof(Word), blocks))};
  for (int64_t first = 0; first < product.rows; first += kRows) {
    MultiplyRows<kArithmetic, kRows>(product, first, fetcher);
    fetcher.at += fetcher.word_bytes * product.depth;
    if (product.results != nullptr && product.results->then != nullptr)
      (*product.results->then)(first, std::min(first + kRows, product.rows));
  }
}

void MultiplyAny(const PanelProduct& product) {
  switch (product.arithmetic) {
    case Arithmetic::kF32:
      return MultiplyWith<Arithmetic::kF32>(product);
    case Arithmetic::kWidenedBf16:
      return MultiplyWith<Arithmetic::kWidenedBf16>(product);
    case Arithmetic::kBf16:
      return MultiplyWith<Arithmetic::kBf16>(product);
    case Arithmetic::kInt8:
      return MultiplyWith<Arithmetic::kInt8>(product);
    case Arithmetic::kShortSums:
      return MultiplyWith<Arithmetic::kShortSums>(product);
    case Arithmetic::kInt16:
      HWY_ABORT("no matrix is of 16-bit integers");
  }
}

int64_t Columns() { return kColumns; }

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(Columns);
HWY_EXPORT(MultiplyAny);

int64_t PanelColumns() { return HWY_DYNAMIC_DISPATCH(Columns)(); }

void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyAny)(product); }

}  // namespace canvass::cpu
#endif
