#include "worker/kernels/cpu/panel.h"

#include <algorithm>
#include <array>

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

constexpr int kStepWords = kShortSumWords;

// What a block brings into the second-level cache: its share of the next weights, and its own
// destination. Both are spread evenly over its steps, since a burst of fetches would take all the
// fill buffers that its own loads need.
struct Fetcher {
  // Narrower blocks write too few lines to gain.
  static constexpr bool kFetchesResults = kLanes == 16;
  using Offsets = std::array<int32_t, kMaxPartWords / kMaxPanelColumns / kStepWords + kLanes>;

  HWY_INLINE void Step() {
    // A fetch takes the place of a load, so there is only one where that covers the step.
    __builtin_prefetch(weights, 0, 2);
    if (HWY_UNLIKELY(step_bytes > kLineBytes)) Fetch(weights + kLineBytes, step_bytes - kLineBytes);
    weights += step_bytes;
    if constexpr (kFetchesResults) __builtin_prefetch(first_row + *offsets++, 0, 2);
  }

  const char* weights;
  int64_t step_bytes;
  const char* first_row;
  const int32_t* offsets;  // For each step, the line to fetch, in bytes from `first_row`.
};

// Fills in the offsets of `steps` steps, for `rows` rows of `to` that lie `stride` apart.
void SpreadLines(Numbers to, int64_t stride, int rows, int64_t steps, Fetcher::Offsets& offsets) {
  // A shallow product has fewer steps than its block has lines, and all the lines are written.
  static_assert(RowsOf(Arithmetic::kF32) * kColumns * sizeof(float) / kLineBytes + kLanes <=
                std::tuple_size_v<Fetcher::Offsets>);
  const int64_t row_bytes = kColumns * to.number_bytes();
  const int64_t repeats = std::clamp<int64_t>(steps * kLineBytes / (rows * row_bytes), 1, kLanes);
  int32_t* next = offsets.data();
  int32_t line = 0;
  for (int row = 0; row < rows; ++row) {
    for (int64_t byte = 0; byte < row_bytes; byte += kLineBytes, next += repeats) {
      line = static_cast<int32_t>(row * stride * to.number_bytes() + byte);
      hn::StoreU(hn::Set(Integers(), line), Integers(), next);
    }
  }
  for (; next < offsets.data() + steps; next += kLanes)
    hn::StoreU(hn::Set(Integers(), line), Integers(), next);
}

template <Arithmetic kArithmetic, typename Block>
HWY_INLINE void AddWords(Block& block, const Word*& x, int64_t stride, const Word* weights) {
  HWY_UNROLL(4)
  for (int word = 0; word < kStepWords; ++word, weights += kColumns) {
    auto row = Block::LoadRow(weights);
    if constexpr (kArithmetic == Arithmetic::kWidenedBf16) {
      HWY_UNROLL(4)
      for (Vector& pair : row) pair = FirstOfPair(pair);
      block.AddOuter(x++, stride, row);
      asm("" : "+r"(weights));  // Loading them again frees the registers that held them.
      row = Block::LoadRow(weights);
      HWY_UNROLL(4)
      for (Vector& pair : row) pair = SecondOfPair(pair);
    }
    block.AddOuter(x++, stride, row);
  }
}

template <Arithmetic kArithmetic, typename Block>
HWY_INLINE void AddStep(Block& block, const Word*& x, int64_t stride, const Word* weights) {
  if constexpr (kArithmetic == Arithmetic::kShortSums) {
    Block shorts;
    shorts.Clear();
    AddWords<kArithmetic>(shorts, x, stride, weights);
    block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      const auto halves = hn::BitCast(Shorts(), shorts.sums[row][v]);
      const auto whole = hn::WidenMulPairwiseAdd(Integers(), halves, hn::Set(Shorts(), 1));
      sum = hn::BitCast(Floats(), hn::Add(hn::BitCast(Integers(), sum), whole));
    });
  } else {
    AddWords<kArithmetic>(block, x, stride, weights);
  }
}

template <Arithmetic kArithmetic, int kRows>
HWY_NOINLINE void MultiplyRows(const PanelProduct& p, int64_t first, int64_t rows,
                               const Fetcher& start) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyRows<kArithmetic, kRows - 1>(p, first, rows, start);
  }
  ProductBlock<kRows, kVectors, kArithmetic> block;
  if (p.resume) {
    block.Load(p.sums + first * kColumns);
  } else {
    block.Clear();
  }
  const int64_t stride = p.stride;
  const Word* x = p.x + first * stride;
  Fetcher fetcher = start;
  const Word* end = p.weights + p.depth * kColumns;
  for (const Word* weights = p.weights; weights != end; weights += kStepWords * kColumns) {
    fetcher.Step();
    AddStep<kArithmetic>(block, x, stride, weights);
  }
  if (p.results == nullptr) return block.Store(p.sums + first * kColumns);

  const PanelResults r = *p.results;
  if constexpr (IsInteger(kArithmetic)) {
    block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      const auto offset = hn::LoadU(Integers(), r.offsets + v * kLanes);
      sum = hn::ConvertTo(Floats(), hn::Add(hn::BitCast(Integers(), sum), offset));
      sum = hn::Mul(sum, hn::LoadU(Floats(), r.scales + v * kLanes));
      sum = hn::Mul(sum, hn::Set(Floats(), r.row_scales[first + row]));
    });
  }
  if (r.bias != nullptr) {
    block.ForEach([&](int /*row*/, int v, Vector& sum)
                      HWY_ATTR { sum = hn::Add(sum, hn::LoadU(Floats(), r.bias + v * kLanes)); });
  }
  float* out = r.out + first * r.stride;
  if (r.add) {
    block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      sum = hn::Add(sum, hn::LoadU(Floats(), out + row * r.stride + v * kLanes));
    });
  }
  block.Store(out, r.stride);
}

template <Arithmetic kArithmetic>
void MultiplyWith(const PanelProduct& product) {
  constexpr int kRows = RowsOf(kArithmetic);
  const int64_t steps = product.depth / kStepWords;
  const Numbers to =
      product.results == nullptr ? Numbers{product.sums} : product.results->destination;
  const int64_t stride =
      product.results == nullptr ? kColumns : product.results->destination_stride;
  Fetcher::Offsets offsets;
  if constexpr (Fetcher::kFetchesResults) SpreadLines(to, stride, kRows, steps, offsets);
  // The blocks of rows share out the fetching of as many weights as they read.
  const int64_t step_bytes =
      kStepWords * std::min<int64_t>(kLineBytes, hwy::DivCeil(kColumns * sizeof(Word),
                                                              hwy::DivCeil(product.rows, kRows)));
  const auto* weights = reinterpret_cast<const char*>(product.upcoming);
  for (int64_t first = 0, rows = 0; first < product.rows;
       first += rows, weights += steps * step_bytes) {
    // The last two blocks share their rows, since a very short one would wait for its weights.
    const int64_t left = product.rows - first;
    rows = left <= kRows ? left : std::min<int64_t>(kRows, (left + 1) / 2);
    MultiplyRows<kArithmetic, kRows>(
        product, first, rows,
        {weights, step_bytes, static_cast<const char*>((to + first * stride).data),
         offsets.data()});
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
