// Each vector lane holds one (query, head) pair, called a column. Keys and values are then only
// ever broadcast, so they need no special layout, and the softmax needs no sums across lanes.
#include "worker/kernels/cpu/attention.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/attention.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "hwy/contrib/math/math-inl.h"
#include "worker/kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

using Keys = std::span<const AttentionTile::Key>;
using Buffer = hwy::AlignedVector<float>;

constexpr int64_t kColumns = 2 * kLanes;
constexpr int kRows = kLanes == 16 ? 8 : 4;  // AVX-512 has twice the registers.
constexpr float kHidden = std::numeric_limits<float>::lowest();

// The running state of kColumns columns.
struct Strip {
  Buffer queries;  // [dim, kColumns], scaled.
  Buffer mixed;    // [padded dim, kColumns]: the values weighted by exp(score - top).
  HWY_ALIGN float top[kColumns];
  HWY_ALIGN float total[kColumns];
  HWY_ALIGN uint32_t query_bit[kColumns];
  uint32_t all_bits;

  void Reset(int64_t dim, int64_t padded_dim) {
    queries.assign(dim * kColumns, 0);
    mixed.assign(padded_dim * kColumns, 0);
    std::ranges::fill(top, kHidden / 2);
    std::ranges::fill(total, 0);
    std::ranges::fill(query_bit, 0);
    all_bits = 0;
  }
};

struct Scratch {
  std::vector<Strip> strips;
  Buffer keys, values;  // [keys of a block, padded dim]
  Buffer scores;        // [keys of a block, kColumns]
  Buffer row;           // [dim]
};

// Flushes to zero early, since denormal weights would slow the products down.
HWY_INLINE Vector Decay(Vector x) {
  const Vector floor = hn::Set(Floats(), -60.0F);
  return hn::IfThenZeroElse(hn::Lt(x, floor), hn::Exp(Floats(), hn::Max(x, floor)));
}

// Reads and writes up to kRows - 1 rows past `count`.
void Score(const float* keys, int64_t count, int64_t dim, int64_t stride, const float* queries,
           float* scores) {
  for (int64_t key = 0; key < count; key += kRows) {
    ProductBlock<kRows> block;
    block.Clear();
    for (int64_t i = 0; i < dim; ++i) {
      block.AddOuter(keys + key * stride + i, stride, hn::Load(Floats(), queries + i * kColumns),
                     hn::Load(Floats(), queries + i * kColumns + kLanes));
    }
    block.Store(scores + key * kColumns);
  }
}

// Turns one vector of columns from scores into weights. Returns the factor for what came before.
Vector Weigh(Keys keys, int64_t lane, Strip& strip, float* scores) {
  const Floats tag;
  const hn::RebindToUnsigned<Floats> bits_tag;
  const auto query_bit = hn::Load(bits_tag, strip.query_bit + lane);
  const Vector old_top = hn::Load(tag, strip.top + lane);
  Vector top = old_top;
  float* at = scores + lane;
  for (const AttentionTile::Key& key : keys) {
    const auto hidden =
        hn::Eq(hn::And(hn::Set(bits_tag, key.seen_by), query_bit), hn::Zero(bits_tag));
    const Vector score =
        hn::IfThenElse(hn::RebindMask(tag, hidden), hn::Set(tag, kHidden), hn::Load(tag, at));
    hn::Store(score, tag, at);
    top = hn::Max(top, score);
    at += kColumns;
  }
  const Vector fade = Decay(hn::Sub(old_top, top));
  Vector total = hn::Mul(hn::Load(tag, strip.total + lane), fade);
  for (float* score = scores + lane; score != at; score += kColumns) {
    const Vector weight = Decay(hn::Sub(hn::Load(tag, score), top));
    hn::Store(weight, tag, score);
    total = hn::Add(total, weight);
  }
  hn::Store(top, tag, strip.top + lane);
  hn::Store(total, tag, strip.total + lane);
  return fade;
}

void Mix(const float* values, int64_t count, int64_t stride, const float* weights, Vector fade_left,
         Vector fade_right, float* mixed) {
  for (int64_t i = 0; i < stride; i += kRows, mixed += kRows * kColumns) {
    ProductBlock<kRows> block;
    block.LoadScaled(mixed, kColumns, fade_left, fade_right);
    for (int64_t key = 0; key < count; ++key) {
      block.AddOuter(values + key * stride + i, 1, hn::Load(Floats(), weights + key * kColumns),
                     hn::Load(Floats(), weights + key * kColumns + kLanes));
    }
    block.Store(mixed);
  }
}

void AttendBlock(const AttentionArrays& a, Keys block, int64_t kv_head, int64_t stride,
                 std::span<Strip> strips, Scratch& s) {
  const size_t rows = block.size() + kRows;
  for (Buffer* buffer : {&s.keys, &s.values})
    buffer->resize(std::max(buffer->size(), rows * stride));
  s.scores.resize(std::max(s.scores.size(), rows * kColumns));

  for (int64_t i = 0; i < std::ssize(block); ++i) {
    const bool cached = block[i].source < 0;
    const int64_t at =
        ((cached ? ~block[i].source : block[i].source) * a.kv_heads + kv_head) * a.dim;
    CopyNumbers((cached ? a.key_pool : a.keys) + at, a.dim, {&s.keys[i * stride]});
    CopyNumbers((cached ? a.value_pool : a.values) + at, a.dim, {&s.values[i * stride]});
  }
  for (Strip& strip : strips) {
    int64_t begin = 0;
    int64_t end = std::ssize(block);
    while (begin < end && (block[begin].seen_by & strip.all_bits) == 0) ++begin;
    while (begin < end && (block[end - 1].seen_by & strip.all_bits) == 0) --end;
    if (begin == end) continue;
    const Keys keys = block.subspan(begin, end - begin);
    Score(&s.keys[begin * stride], end - begin, a.dim, stride, strip.queries.data(),
          s.scores.data());
    const Vector fade_left = Weigh(keys, 0, strip, s.scores.data());
    const Vector fade_right = Weigh(keys, kLanes, strip, s.scores.data());
    Mix(&s.values[begin * stride], end - begin, stride, s.scores.data(), fade_left, fade_right,
        strip.mixed.data());
  }
}

void Attend(const AttentionArrays& a, const AttentionTile& tile, int64_t kv_head, Scratch& s) {
  const int64_t group = a.heads / a.kv_heads;
  const int64_t columns = tile.num_queries * group;
  const int64_t padded_dim = hwy::DivCeil(a.dim, kRows) * kRows;
  const auto offset_of = [&](int64_t column) {
    const int64_t query = tile.first_query + column / group;
    return (query * a.heads + kv_head * group + column % group) * a.dim;
  };

  const size_t num_strips = hwy::DivCeil(columns, kColumns);
  s.strips.resize(std::max(s.strips.size(), num_strips));
  const std::span strips(s.strips.data(), num_strips);
  for (Strip& strip : strips) strip.Reset(a.dim, padded_dim);
  s.row.resize(a.dim);
  for (int64_t column = 0; column < columns; ++column) {
    Strip& strip = strips[column / kColumns];
    const int64_t lane = column % kColumns;
    strip.all_bits |= strip.query_bit[lane] = uint32_t{1} << (column / group);
    CopyNumbers(a.queries + offset_of(column), a.dim, {s.row.data()});
    for (int64_t i = 0; i < a.dim; ++i) strip.queries[i * kColumns + lane] = s.row[i] * a.scale;
  }

  for (const auto& block : tile.blocks) AttendBlock(a, block, kv_head, padded_dim, strips, s);

  for (int64_t column = 0; column < columns; ++column) {
    const Strip& strip = strips[column / kColumns];
    const int64_t lane = column % kColumns;
    const float share = 1 / strip.total[lane];
    for (int64_t i = 0; i < a.dim; ++i) s.row[i] = strip.mixed[i * kColumns + lane] * share;
    CopyNumbers({s.row.data()}, a.dim, a.out + offset_of(column));
  }
}

void AttendOnThisThread(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head) {
  thread_local Scratch scratch;
  Attend(arrays, tile, kv_head, scratch);
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(AttendOnThisThread);

void AttendTile(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head) {
  HWY_DYNAMIC_DISPATCH(AttendOnThisThread)(arrays, tile, kv_head);
}

}  // namespace canvass::cpu
#endif
