// Each vector lane holds one (query, head) pair, called a column. Keys and values are then only
// ever broadcast, so they need no special layout, and the softmax needs no sums across lanes.
#include "worker/kernels/cpu/attention.h"

#include <algorithm>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/attention.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "worker/kernels/cpu/product_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

using Key = AttentionTile::Key;
using Queries = AttentionTile::Queries;
using Halves = hn::ScalableTag<uint16_t>;
using Buffer = hwy::AlignedVector<float>;

constexpr int64_t kColumns = 2 * kLanes;
constexpr int kRows = kLanes == 16 ? 8 : 4;  // AVX-512 has twice the registers.
constexpr float kHidden = std::numeric_limits<float>::lowest();

// The running state of kColumns columns.
struct Strip {
  Buffer queries;  // [words of a key, kColumns]
  Buffer mixed;    // [padded dim, kColumns]: the values weighted by exp(score - top).
  HWY_ALIGN float top[kColumns];
  HWY_ALIGN float total[kColumns];
  HWY_ALIGN int32_t query_bit[kColumns];  // Counted from `first_query`.
  int first_query;                        // Within the tile.
  Queries all;
};

// The keys or the values of one head.
struct Source {
  Numbers operator[](const Key& key) const {
    return key.source < 0 ? pool + ~key.source * stride : fresh + key.source * stride;
  }

  Numbers fresh, pool;
  int64_t stride;
};

// kRows keys of a block.
struct Group {
  Queries seen_by_any = 0;
  Queries seen_by_all = ~Queries{0};
};

struct Scratch {
  std::vector<Strip> strips;
  // Of one block:
  std::vector<Queries> seen_by;
  std::vector<Group> groups;
  Buffer keys;                  // [keys, words of a key]
  Buffer values;                // [words of keys, padded dim]
  std::vector<void*> upcoming;  // Heads to fetch for the next block.
  // Of one block and strip:
  std::vector<int> visible;  // The groups that it sees something of.
  Buffer scores;             // [keys of those, kColumns]; then [words of those, kColumns].
  Buffer rows;               // [kColumns, padded dim]
};

void Grow(Buffer& buffer, size_t size) { buffer.resize(std::max(buffer.size(), size)); }

// 2^x for x <= 0. Flushes to zero early, since denormal weights would slow the products down.
HWY_INLINE Vector Decay(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(Floats(), -86.0F)), PowerOfTwo(Floats(), x));
}

// Rounds two vectors of finite numbers into one of bf16 pairs.
HWY_INLINE Vector Paired(Vector first, Vector second) {
  const hn::RebindToUnsigned<Floats> words;
  const auto half = hn::Set(words, 0x8000);
  const auto low = hn::ShiftRight<16>(hn::Add(hn::BitCast(words, first), half));
  const auto high = hn::Add(hn::BitCast(words, second), half);
  return hn::BitCast(Floats(), hn::OrAnd(low, high, hn::Set(words, 0xffff0000)));
}

// The halves from `i` on of a head of bf16 numbers, padded with zeros.
HWY_INLINE hn::Vec<Halves> LoadHalves(const void* head, int64_t i, int64_t dim) {
  const uint16_t* from = static_cast<const uint16_t*>(head) + i;
  return i + 2 * kLanes <= dim ? hn::LoadU(Halves(), from) : hn::LoadN(Halves(), from, dim - i);
}

// Copies a head into `words`, as bf16 pairs or as f32, padded with zeros.
template <bool kPairs>
HWY_INLINE void CopyHead(Numbers from, int64_t dim, int64_t words, float* to) {
  if constexpr (kPairs) {
    for (int64_t i = 0; i < words; i += kLanes)
      hn::Store(hn::BitCast(Floats(), LoadHalves(from.data, 2 * i, dim)), Floats(), to + i);
  } else {
    hn::Store(hn::Zero(Floats()), Floats(), to + words - kLanes);
    CopyNumbers(from, dim, {to});
  }
}

// Copies two heads into twice `words`: in pairs of one number of each, or as two rows of f32.
template <bool kPairs>
HWY_INLINE void CopyHeads(Numbers first, Numbers second, int64_t dim, int64_t words, float* to) {
  if constexpr (kPairs) {
    for (int64_t i = 0; i < 2 * words; i += 2 * kLanes) {
      const auto low = LoadHalves(first.data, i, dim);
      const auto high = LoadHalves(second.data, i, dim);
      hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeLower(Halves(), low, high)), Floats(),
                to + i);
      hn::Store(hn::BitCast(Floats(), hn::InterleaveWholeUpper(Halves(), low, high)), Floats(),
                to + i + kLanes);
    }
  } else {
    CopyHead<false>(first, dim, words, to);
    CopyHead<false>(second, dim, words, to + words);
  }
}

template <Arithmetic kArithmetic>
class TileAttention {
 public:
  TileAttention(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                Scratch& scratch)
      : a_(arrays), tile_(tile), kv_head_(kv_head), s_(scratch) {}

  void Run(const AttentionTile* next) {
    const int64_t num_strips = hwy::DivCeil(columns_, kColumns);
    s_.strips.resize(std::max<size_t>(s_.strips.size(), num_strips));
    Grow(s_.rows, kColumns * padded_dim_);
    for (int64_t i = 0; i < num_strips; ++i) Begin(s_.strips[i], i * kColumns);
    for (size_t block = 0; block < tile_.blocks.size(); ++block) {
      Gather(tile_.blocks[block]);
      ListUpcoming(block + 1, next);
      const int64_t steps = num_strips * (std::ssize(s_.groups) / 2 + a_.dim / kRows);
      fetches_ = upcoming_.size() / std::max<int64_t>(1, steps) + 1;
      for (Strip& strip : std::span(s_.strips).first(num_strips)) Attend(strip);
    }
    for (int64_t i = 0; i < num_strips; ++i) Finish(s_.strips[i], i * kColumns);
  }

 private:
  using Block = ProductBlock<kRows, 2, kArithmetic>;
  using Row = typename Block::Row;

  static constexpr bool kPairs = kArithmetic == Arithmetic::kBf16;
  static constexpr int kPerWord = kPairs ? 2 : 1;
  static constexpr int kGroupWords = kRows / kPerWord;

  // Calls step(lane, query, offset of its head) for `count` columns of `tile` from `first`.
  template <typename Step>
  HWY_INLINE void ForEachColumn(const AttentionTile& tile, int64_t first, int64_t count,
                                const Step& step) const {
    const int64_t group = group_;
    const int64_t dim = a_.dim;
    const int64_t other_heads = (a_.heads - group) * dim;
    int64_t query = first / group;
    int64_t head = first % group;
    int64_t offset = ((tile.first_query + query) * a_.heads + kv_head_ * group + head) * dim;
    for (int64_t lane = 0; lane < count; ++lane, offset += dim) {
      step(lane, query, offset);
      if (++head < group) continue;
      head = 0;
      ++query;
      offset += other_heads;
    }
  }

  Source SourceOf(Numbers fresh, Numbers pool) const {
    return {fresh + kv_head_ * a_.dim, pool + kv_head_ * a_.dim, a_.kv_heads * a_.dim};
  }

  void Begin(Strip& strip, int64_t first_column) {
    Grow(strip.queries, words_ * kColumns);
    strip.mixed.assign(padded_dim_ * kColumns, 0);
    std::ranges::fill(strip.top, kHidden / 2);
    std::ranges::fill(strip.total, 0);
    strip.first_query = static_cast<int>(first_column / group_);
    strip.all = 0;
    std::ranges::fill(strip.query_bit, 0);
    const int64_t count = std::min(kColumns, columns_ - first_column);
    ForEachColumn(tile_, first_column, count,
                  [&strip, from = a_.queries, dim = a_.dim, words = words_, to = s_.rows.data()](
                      int64_t lane, int64_t query, int64_t offset) HWY_ATTR {
                    strip.all |= Queries{1} << query;
                    strip.query_bit[lane] = 1 << (query - strip.first_query);
                    CopyHead<kPairs>(from + offset, dim, words, to + lane * words);
                  });
    std::fill(s_.rows.data() + count * words_, s_.rows.data() + kColumns * words_, 0);
    Transpose(s_.rows.data(), kColumns, words_, strip.queries.data());
  }

  HWY_NOINLINE void Gather(std::span<const Key> block) {
    s_.groups.assign(hwy::DivCeil(block.size(), kRows), {});
    const int64_t count = std::ssize(s_.groups) * kRows;
    s_.seen_by.resize(count);
    Grow(s_.keys, count * words_);
    Grow(s_.values, count * words_);
    Grow(s_.scores, count * kColumns);
    for (int64_t i = 0; i < count; ++i) {
      s_.seen_by[i] = i < std::ssize(block) ? block[i].seen_by : 0;
      s_.groups[i / kRows].seen_by_any |= s_.seen_by[i];
      s_.groups[i / kRows].seen_by_all &= s_.seen_by[i];
    }
    // Copies, since a store of a vector could alias any member.
    const Source keys = SourceOf(a_.keys, a_.key_pool);
    const Source values = SourceOf(a_.values, a_.value_pool);
    const int64_t dim = a_.dim;
    const int64_t words = words_;
    float* to_keys = s_.keys.data();
    float* to_values = s_.values.data();
    for (int64_t i = 0; i < count; i += 2) {
      const Key first = block[i < std::ssize(block) ? i : 0];
      const Key second = block[i < std::ssize(block) ? i + 1 : 0];
      CopyHead<kPairs>(keys[first], dim, words, to_keys + i * words);
      CopyHead<kPairs>(keys[second], dim, words, to_keys + (i + 1) * words);
      CopyHeads<kPairs>(values[first], values[second], dim, words, to_values + i * words);
    }
  }

  // Heads lie too far apart for the CPU to fetch them ahead by itself.
  void ListUpcoming(size_t block, const AttentionTile* next) {
    const bool last = block == tile_.blocks.size();
    std::span<const Key> coming;
    if (!last || next != nullptr) coming = last ? next->blocks[0] : tile_.blocks[block];
    s_.upcoming.resize(
        std::max(s_.upcoming.size(), 2 * (coming.size() + AttentionTile::kMaxQueries * group_)));
    void** to = s_.upcoming.data();
    const auto add_heads = [&](Numbers numbers, const AttentionTile& tile) {
      ForEachColumn(tile, 0, tile.num_queries * group_,
                    [&](int64_t /*lane*/, int64_t /*query*/, int64_t offset) {
                      *to++ = (numbers + offset).data;
                    });
    };
    if (last) add_heads(a_.out, tile_);
    if (last && next != nullptr) add_heads(a_.queries, *next);
    const Source keys = SourceOf(a_.keys, a_.key_pool);
    const Source values = SourceOf(a_.values, a_.value_pool);
    for (const Key& key : coming) {
      *to++ = keys[key].data;
      *to++ = values[key].data;
    }
    upcoming_ = {s_.upcoming.data(), to};
  }

  HWY_INLINE void FetchSome() {
    const size_t count = std::min(fetches_, upcoming_.size());
    for (void* head : upcoming_.first(count)) Fetch({head, a_.keys.bf16}, a_.dim);
    upcoming_ = upcoming_.subspan(count);
  }

  void Attend(Strip& strip) {
    s_.visible.clear();
    for (int i = 0; i < std::ssize(s_.groups); ++i) {
      if ((s_.groups[i].seen_by_any & strip.all) != 0) s_.visible.push_back(i);
    }
    if (s_.visible.empty()) return;
    const Row before = Block::LoadRow(strip.top);
    Score(strip);
    Mix(strip, Weigh(strip, before));
  }

  // Fills in the scores, and raises the strip's top ones.
  HWY_NOINLINE void Score(Strip& strip) {
    const int64_t words = words_;
    float* scores = s_.scores.data();
    for (const int group : s_.visible) {
      FetchSome();
      Block block;
      block.Clear();
      const float* keys = &s_.keys[group * kRows * words];
      const float* queries = strip.queries.data();
      for (const float* end = keys + words; keys != end; ++keys, queries += kColumns)
        block.AddOuter(keys, words, queries);
      const bool whole = (s_.groups[group].seen_by_all & strip.all) == strip.all;
      const Queries* seen_by = &s_.seen_by[group * kRows];
      Row top = Block::LoadRow(strip.top);
      block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
        Vector score = sum;
        if (!whole) {
          const auto seers =
              hn::Set(Integers(), static_cast<int32_t>(seen_by[row] >> strip.first_query));
          const auto seen = hn::TestBit(seers, hn::Load(Integers(), strip.query_bit + v * kLanes));
          score = hn::IfThenElse(hn::RebindMask(Floats(), seen), sum, hn::Set(Floats(), kHidden));
        }
        hn::Store(score, Floats(), scores + row * kColumns + v * kLanes);
        top[v] = hn::Max(top[v], score);
      });
      for (int v = 0; v < 2; ++v) hn::Store(top[v], Floats(), strip.top + v * kLanes);
      scores += kRows * kColumns;
    }
  }

  // Turns the scores into weights. Returns the factors for what was mixed under the tops `before`.
  HWY_NOINLINE Row Weigh(Strip& strip, const Row& before) {
    const Floats tag;
    const Vector scale = hn::Set(tag, a_.scale * std::numbers::log2e_v<float>);
    const Vector ones = Paired(hn::Set(tag, 1.0F), hn::Set(tag, 1.0F));
    const int64_t count = std::ssize(s_.visible) * kRows;
    Row fades;
    for (int v = 0; v < 2; ++v) {
      const Vector top = hn::Load(tag, strip.top + v * kLanes);
      const auto weight = [&](Vector x) HWY_ATTR { return Decay(hn::Mul(hn::Sub(x, top), scale)); };
      fades[v] = weight(before[v]);
      Vector total = hn::Zero(tag);
      float* scores = s_.scores.data() + v * kLanes;
      for (int64_t key = 0; key < count; key += kPerWord) {
        Vector word = weight(hn::Load(tag, scores + key * kColumns));
        if constexpr (kPairs)
          word = Paired(word, weight(hn::Load(tag, scores + (key + 1) * kColumns)));
        total = kPairs ? AddProducts<kArithmetic>(total, word, ones) : hn::Add(total, word);
        hn::Store(word, tag, scores + key / kPerWord * kColumns);
      }
      float* running = strip.total + v * kLanes;
      hn::Store(hn::MulAdd(hn::Load(tag, running), fades[v], total), tag, running);
    }
    return fades;
  }

  HWY_NOINLINE void Mix(Strip& strip, const Row& fades) {
    const int64_t stride = padded_dim_;
    for (int64_t i = 0; i < a_.dim; i += kRows) {
      FetchSome();
      Block block;
      block.Load(&strip.mixed[i * kColumns]);
      block.Scale(fades);
      const float* weights = s_.scores.data();
      for (const int group : s_.visible) {
        const float* values = &s_.values[group * kGroupWords * stride + i];
        HWY_UNROLL(4)
        for (int word = 0; word < kGroupWords; ++word, values += stride, weights += kColumns)
          block.AddOuter(values, 1, weights);
      }
      block.Store(&strip.mixed[i * kColumns]);
    }
  }

  void Finish(const Strip& strip, int64_t first_column) {
    Transpose(strip.mixed.data(), padded_dim_, kColumns, s_.rows.data());
    ForEachColumn(tile_, first_column, std::min(kColumns, columns_ - first_column),
                  [&strip, out = a_.out, dim = a_.dim, stride = padded_dim_, rows = s_.rows.data()](
                      int64_t lane, int64_t /*query*/, int64_t offset) HWY_ATTR {
                    const float share = 1 / strip.total[lane];
                    ForEachVector(dim, [&](auto tag, int64_t i) HWY_ATTR {
                      const auto sum = hn::LoadU(tag, rows + lane * stride + i);
                      StoreNumbers(hn::Mul(sum, hn::Set(tag, share)), tag, out, offset + i);
                    });
                  });
  }

  const AttentionArrays& a_;
  const AttentionTile& tile_;
  const int64_t kv_head_;
  Scratch& s_;
  const int64_t group_ = a_.heads / a_.kv_heads;
  const int64_t columns_ = tile_.num_queries * group_;
  const int64_t words_ = hwy::DivCeil(a_.dim, kPerWord* kLanes) * kLanes;  // Of a key.
  const int64_t padded_dim_ = words_ * kPerWord;
  std::span<void*> upcoming_;
  size_t fetches_ = 0;  // Heads at each FetchSome().
};

void AttendOnThisThread(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                        const AttentionTile* next) {
  thread_local Scratch scratch;
  if (arrays.bf16_products)
    return TileAttention<Arithmetic::kBf16>(arrays, tile, kv_head, scratch).Run(next);
  TileAttention<Arithmetic::kF32>(arrays, tile, kv_head, scratch).Run(next);
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(AttendOnThisThread);

void AttendTile(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                const AttentionTile* next) {
  HWY_DYNAMIC_DISPATCH(AttendOnThisThread)(arrays, tile, kv_head, next);
}

}  // namespace canvass::cpu
#endif
