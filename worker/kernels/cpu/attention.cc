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
#include "worker/kernels/cpu/attention_heads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

using Key = AttentionTile::Key;
using Queries = AttentionTile::Queries;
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
  HWY_ALIGN float scale[kColumns];        // Turns a score into an exponent of 2.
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
  Buffer keys;                                // [keys, words of a key]
  Buffer values;                              // [words of keys, padded dim]
  std::vector<float> key_units, value_units;  // Each head's unit().
  std::vector<void*> upcoming;                // Heads to fetch for the next block.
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

HWY_INLINE Vector AsFloats(Vector integers) {
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), integers));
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

  static constexpr bool kIntegers = kArithmetic == Arithmetic::kInt16;
  static constexpr int kPerWord = kArithmetic == Arithmetic::kF32 ? 1 : 2;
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
    std::ranges::fill(strip.scale, a_.scale * std::numbers::log2e_v<float>);
    strip.first_query = static_cast<int>(first_column / group_);
    strip.all = 0;
    std::ranges::fill(strip.query_bit, 0);
    const int64_t count = std::min(kColumns, columns_ - first_column);
    ForEachColumn(tile_, first_column, count,
                  [&strip, from = a_.queries, dim = a_.dim, words = words_, to = s_.rows.data()](
                      int64_t lane, int64_t query, int64_t offset) HWY_ATTR {
                    strip.all |= Queries{1} << query;
                    strip.query_bit[lane] = 1 << (query - strip.first_query);
                    const Head<kArithmetic> head(from + offset, dim);
                    head.Copy(words, to + lane * words);
                    strip.scale[lane] *= head.unit();
                  });
    std::fill(s_.rows.data() + count * words_, s_.rows.data() + kColumns * words_, 0);
    Transpose(s_.rows.data(), kColumns, words_, strip.queries.data());
  }

  HWY_NOINLINE void Gather(std::span<const Key> block) {
    s_.groups.assign(hwy::DivCeil(block.size(), kRows), {});
    const int64_t count = std::ssize(s_.groups) * kRows;
    s_.seen_by.resize(count);
    s_.key_units.resize(count);
    s_.value_units.resize(count);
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
      using Pair = std::array<Head<kArithmetic>, 2>;
      const Pair key{{{keys[first], dim}, {keys[second], dim}}};
      const Pair value{{{values[first], dim}, {values[second], dim}}};
      HWY_UNROLL(2)
      for (int j = 0; j < 2; ++j) {
        key[j].Copy(words, to_keys + (i + j) * words);
        s_.key_units[i + j] = key[j].unit();
        s_.value_units[i + j] = value[j].unit();
      }
      value[0].CopyWith(value[1], words, to_values + i * words);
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
      for (const float* end = keys + words; keys != end;) {
        HWY_UNROLL(4)
        for (int word = 0; word < 4; ++word, ++keys, queries += kColumns)
          block.AddOuter(keys, words, queries);
      }
      const float* units = &s_.key_units[group * kRows];
      const bool whole = (s_.groups[group].seen_by_all & strip.all) == strip.all;
      const Queries* seen_by = &s_.seen_by[group * kRows];
      Row top = Block::LoadRow(strip.top);
      block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
        Vector score = kIntegers ? hn::Mul(AsFloats(sum), hn::Set(Floats(), units[row])) : sum;
        if (!whole) {
          const auto seers =
              hn::Set(Integers(), static_cast<int32_t>(seen_by[row] >> strip.first_query));
          const auto seen = hn::TestBit(seers, hn::Load(Integers(), strip.query_bit + v * kLanes));
          score = hn::IfThenElse(hn::RebindMask(Floats(), seen), score, hn::Set(Floats(), kHidden));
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
    const Vector ones = Paired(hn::Set(tag, 1.0F), hn::Set(tag, 1.0F));
    Row fades;
    for (int v = 0; v < 2; ++v) {
      const Vector top = hn::Load(tag, strip.top + v * kLanes);
      const Vector scale = hn::Load(tag, strip.scale + v * kLanes);
      const auto weight = [&](Vector x) HWY_ATTR { return Decay(hn::Mul(hn::Sub(x, top), scale)); };
      fades[v] = weight(before[v]);
      Vector total = hn::Zero(tag);
      Vector in_units = hn::Set(tag, 1e-30F);
      const float* score = s_.scores.data() + v * kLanes;
      float* to = s_.scores.data() + v * kLanes;
      for (const int group : s_.visible) {
        const float* units = &s_.value_units[group * kRows];
        HWY_UNROLL(4)
        for (int key = 0; key < kRows; ++key, score += kColumns, to += kColumns) {
          Vector word = weight(hn::Load(tag, score));
          if constexpr (kArithmetic == Arithmetic::kBf16) {
            ++key;
            word = Paired(word, weight(hn::Load(tag, score += kColumns)));
            total = AddProducts<kArithmetic>(total, word, ones);
          } else {
            total = hn::Add(total, word);
          }
          if constexpr (kIntegers) {
            word = hn::Mul(word, hn::Set(tag, units[key]));
            in_units = hn::Add(in_units, word);
          }
          hn::Store(word, tag, to);
        }
      }
      if constexpr (kIntegers) RoundWeights(v, in_units);
      float* running = strip.total + v * kLanes;
      hn::Store(hn::MulAdd(hn::Load(tag, running), fades[v], total), tag, running);
    }
    return fades;
  }

  // Rounds one vector of each key's weights, which add up to `sum`, into pairs of integers.
  HWY_INLINE void RoundWeights(int v, Vector sum) {
    const Floats tag;
    weight_units_[v] = hn::Mul(sum, hn::Set(tag, 1 / kInt16Length));
    const Vector factor = hn::Div(hn::Set(tag, kInt16Length), sum);
    float* weights = s_.scores.data() + v * kLanes;
    const int64_t end = std::ssize(s_.visible) * kGroupWords * kColumns;
    for (int64_t i = 0; i < end; i += kColumns) {
      const Vector first = hn::Load(tag, weights + 2 * i);
      const Vector second = hn::Load(tag, weights + 2 * i + kColumns);
      hn::Store(PairedIntegers(first, second, factor), tag, weights + i);
    }
  }

  HWY_NOINLINE void Mix(Strip& strip, const Row& fades) {
    const int64_t stride = padded_dim_;
    for (int64_t i = 0; i < a_.dim; i += kRows) {
      FetchSome();
      float* mixed = &strip.mixed[i * kColumns];
      Block block;
      if constexpr (kIntegers) {
        block.Clear();
      } else {
        block.Load(mixed);
        block.Scale(fades);
      }
      const float* weights = s_.scores.data();
      for (const int group : s_.visible) {
        const float* values = &s_.values[group * kGroupWords * stride + i];
        HWY_UNROLL(4)
        for (int word = 0; word < kGroupWords; ++word, values += stride, weights += kColumns)
          block.AddOuter(values, 1, weights);
      }
      if constexpr (kIntegers) {
        block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
          const Vector earlier = hn::Load(Floats(), mixed + row * kColumns + v * kLanes);
          sum = hn::MulAdd(AsFloats(sum), weight_units_[v], hn::Mul(earlier, fades[v]));
        });
      }
      block.Store(mixed);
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
  Row weight_units_{};  // Of one block and strip, if its weights are integers.
  std::span<void*> upcoming_;
  size_t fetches_ = 0;  // Heads at each FetchSome().
};

void AttendOnThisThread(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                        const AttentionTile* next) {
  thread_local Scratch scratch;
  if (arrays.arithmetic == Arithmetic::kInt16)
    return TileAttention<Arithmetic::kInt16>(arrays, tile, kv_head, scratch).Run(next);
  if (arrays.arithmetic == Arithmetic::kBf16)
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
