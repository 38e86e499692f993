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

constexpr int kMaxVectors = kLanes == 16 ? 4 : 2;  // AVX-512 has twice the registers.
constexpr int64_t kMaxColumns = kMaxVectors * kLanes;
constexpr int kGroupKeys = 2 * kMaxVectors;
constexpr float kHidden = std::numeric_limits<float>::lowest();

// The running state of kColumns columns, which are a few vectors.
struct Strip {
  Buffer queries;  // [words of a key, kColumns]
  Buffer mixed;    // [padded dim, kColumns]: the values weighted by exp(score - top).
  HWY_ALIGN float top[kMaxColumns];
  HWY_ALIGN float total[kMaxColumns];
  HWY_ALIGN float scale[kMaxColumns];        // Turns a score into an exponent of 2.
  HWY_ALIGN int32_t query_bit[kMaxColumns];  // Counted from its vector's `first_query`.
  int first_query[kMaxVectors];              // Within the tile.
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

// kGroupKeys keys of a block.
struct Group {
  Queries seen_by_any = 0;
  Queries seen_by_all = ~Queries{0};
};

struct Scratch {
  std::vector<Strip> strips;
  // Of one block:
  std::vector<Queries> seen_by;
  std::vector<Group> groups;
  Buffer keys;                    // [keys, words of a key]
  Buffer values;                  // [words of keys, padded dim]
  Buffer key_units, value_units;  // What one integer stands for in each head.
  std::vector<void*> upcoming;    // Heads to fetch for the next block.
  // Of one block and strip:
  std::vector<int> visible;  // The groups that it sees something of.
  Buffer scores;             // [keys of those, kColumns]; then [words of those, kColumns].
  Buffer rows;               // [kColumns, padded dim]
};

void Grow(Buffer& buffer, size_t size) { buffer.resize(std::max(buffer.size(), size)); }

// 2^x for x <= 0. Flushes to zero early, since denormal weights would slow the products down.
template <Precision kPrecision, size_t kCount>
HWY_INLINE Bundle<Floats, kCount> Decay(const Bundle<Floats, kCount>& x) {
  Bundle<Floats, kCount> powers = x;
  RaiseTwo<kPrecision>(Floats(), powers);
  ForBundle<kCount>([&](size_t i) HWY_ATTR {
    powers[i] = hn::IfThenZeroElse(hn::Lt(x[i], hn::Set(Floats(), -86.0F)), powers[i]);
  });
  return powers;
}

HWY_INLINE Vector AsFloats(Vector integers) {
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), integers));
}

template <Arithmetic kArithmetic, int kVectors>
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
      const int64_t steps =
          num_strips * ((std::ssize(s_.groups) * kGroupKeys / 2 + a_.dim) / kRows);
      fetches_ = upcoming_.size() / std::max<int64_t>(1, steps) + 1;
      for (Strip& strip : std::span(s_.strips).first(num_strips)) Attend(strip);
    }
    for (int64_t i = 0; i < num_strips; ++i) Finish(s_.strips[i], i * kColumns);
  }

 private:
  static constexpr int64_t kColumns = kVectors * kLanes;
  static constexpr int kRows = 4 * kMaxVectors / kVectors;
  using Block = ProductBlock<kRows, kVectors, kArithmetic>;
  using Row = typename Block::Row;

  static constexpr bool kIntegers = kArithmetic == Arithmetic::kInt16;
  static constexpr bool kPairs = kArithmetic != Arithmetic::kF32;
  static constexpr int kPerWord = kPairs ? 2 : 1;
  static constexpr int kGroupWords = kGroupKeys / kPerWord;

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
    for (int v = 0; v < kVectors; ++v)
      strip.first_query[v] =
          static_cast<int>(std::min(first_column + v * kLanes, columns_ - 1) / group_);
    strip.all = 0;
    std::ranges::fill(strip.query_bit, 0);
    const int64_t count = std::min(kColumns, columns_ - first_column);
    ForEachColumn(tile_, first_column, count,
                  [&strip, from = a_.queries, dim = a_.dim, words = words_, to = s_.rows.data()](
                      int64_t lane, int64_t query, int64_t offset) HWY_ATTR {
                    strip.all |= Queries{1} << query;
                    strip.query_bit[lane] = 1 << (query - strip.first_query[lane / kLanes]);
                    CopyHead<kPairs>(from + offset, dim, words, to + lane * words);
                  });
    std::fill(s_.rows.data() + count * words_, s_.rows.data() + kColumns * words_, 0);
    Transpose(s_.rows.data(), kColumns, words_, strip.queries.data());
    for (int64_t lane = 0; lane < kColumns; lane += kLanes) {
      Vector scale = hn::Set(Floats(), a_.scale * std::numbers::log2e_v<float>);
      if constexpr (kIntegers)
        scale = hn::Mul(scale, RoundColumns({&strip.queries[lane], words_, kColumns}));
      hn::Store(scale, Floats(), strip.scale + lane);
    }
  }

  HWY_NOINLINE void Gather(std::span<const Key> block) {
    s_.groups.assign(hwy::DivCeil(block.size(), kGroupKeys), {});
    const int64_t count = std::ssize(s_.groups) * kGroupKeys;
    s_.seen_by.resize(count);
    Grow(s_.key_units, count + kLanes);
    Grow(s_.value_units, count + kLanes);
    Grow(s_.keys, count * words_);
    Grow(s_.values, count * words_);
    Grow(s_.scores, count * kColumns);
    for (int64_t i = 0; i < count; ++i) {
      s_.seen_by[i] = i < std::ssize(block) ? block[i].seen_by : 0;
      s_.groups[i / kGroupKeys].seen_by_any |= s_.seen_by[i];
      s_.groups[i / kGroupKeys].seen_by_all &= s_.seen_by[i];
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
      CopyTwoHeads<kPairs>(values[first], values[second], dim, words, to_values + i * words);
    }
    if constexpr (kIntegers) {
      RoundRows<1>(to_keys, count, words, s_.key_units.data());
      RoundRows<2>(to_values, count, words, s_.value_units.data());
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
    float* scores = s_.scores.data();
    for (const int group : s_.visible) {
      const bool whole = (s_.groups[group].seen_by_all & strip.all) == strip.all;
      for (int key = 0; key < kGroupKeys; key += kRows, scores += kRows * kColumns)
        ScoreKeys(strip, group * kGroupKeys + key, whole, scores);
    }
  }

  // Does so for kRows keys. `whole` says that all of the strip's queries see them.
  HWY_INLINE void ScoreKeys(Strip& strip, int64_t first, bool whole, float* scores) {
    const int64_t words = words_;
    FetchSome();
    Block block;
    block.Clear();
    const float* keys = &s_.keys[first * words];
    const float* queries = strip.queries.data();
    for (const float* end = keys + words; keys != end;) {
      HWY_UNROLL(4)
      for (int word = 0; word < 4; ++word, ++keys, queries += kColumns)
        block.AddOuter(keys, words, queries);
    }
    const float* units = &s_.key_units[first];
    const Queries* seen_by = &s_.seen_by[first];
    Row top = Block::LoadRow(strip.top);
    block.ForEach([&](int row, int v, Vector& sum) HWY_ATTR {
      Vector score = kIntegers ? hn::Mul(AsFloats(sum), hn::Set(Floats(), units[row])) : sum;
      if (!whole) {
        const auto seers =
            hn::Set(Integers(), static_cast<int32_t>(seen_by[row] >> strip.first_query[v]));
        const auto seen = hn::TestBit(seers, hn::Load(Integers(), strip.query_bit + v * kLanes));
        score = hn::IfThenElse(hn::RebindMask(Floats(), seen), score, hn::Set(Floats(), kHidden));
      }
      hn::Store(score, Floats(), scores + row * kColumns + v * kLanes);
      top[v] = hn::Max(top[v], score);
    });
    ForBundle<kVectors>([&](size_t v)
                            HWY_ATTR { hn::Store(top[v], Floats(), strip.top + v * kLanes); });
  }

  // Turns the scores into weights. Returns the factors for what was mixed under the tops `before`.
  HWY_NOINLINE Row Weigh(Strip& strip, const Row& before) {
    const Floats tag;
    const Row top = Block::LoadRow(strip.top);
    const Row scale = Block::LoadRow(strip.scale);
    const auto exponent = [&](Vector x, size_t v)
                              HWY_ATTR { return hn::Mul(hn::Sub(x, top[v]), scale[v]); };
    const Vector ones = Paired(hn::Set(tag, 1.0F), hn::Set(tag, 1.0F));
    Row total, in_units, fades;
    ForBundle<kVectors>([&](size_t v) HWY_ATTR {
      total[v] = hn::Zero(tag);
      in_units[v] = hn::Set(tag, 1e-30F);
    });
    const float* scores = s_.scores.data();
    float* to = s_.scores.data();
    for (const int group : s_.visible) {
      const float* units = &s_.value_units[group * kGroupKeys];
      for (const float* end = units + kGroupKeys; units != end;
           units += 2, scores += 2 * kColumns) {
        Bundle<Floats, 2 * kVectors> weights;  // Of two keys.
        ForBundle<2 * kVectors>([&](size_t i) HWY_ATTR {
          weights[i] = exponent(hn::Load(tag, scores + i * kLanes), i % kVectors);
        });
        weights = Decay<kPairs ? Precision::kRough : Precision::kFull>(weights);
        ForBundle<kVectors>([&](size_t v) HWY_ATTR {
          Vector first = weights[v];
          Vector second = weights[kVectors + v];
          if constexpr (kArithmetic == Arithmetic::kBf16) {
            const Vector word = Paired(first, second);
            total[v] = AddProducts<kArithmetic>(total[v], word, ones);
            return hn::Store(word, tag, to + v * kLanes);
          }
          total[v] = hn::Add(total[v], hn::Add(first, second));
          if constexpr (kIntegers) {
            first = hn::Mul(first, hn::Set(tag, units[0]));
            second = hn::Mul(second, hn::Set(tag, units[1]));
            in_units[v] = hn::Add(in_units[v], hn::Add(first, second));
          }
          hn::Store(first, tag, to + v * kLanes);
          hn::Store(second, tag, to + kColumns + v * kLanes);
        });
        to += kArithmetic == Arithmetic::kBf16 ? kColumns : 2 * kColumns;
      }
    }
    if constexpr (kIntegers) RoundWeights(in_units);
    ForBundle<kVectors>([&](size_t v) HWY_ATTR { fades[v] = exponent(before[v], v); });
    fades = Decay<Precision::kFull>(fades);
    ForBundle<kVectors>([&](size_t v) HWY_ATTR {
      float* running = strip.total + v * kLanes;
      hn::Store(hn::MulAdd(hn::Load(tag, running), fades[v], total[v]), tag, running);
    });
    return fades;
  }

  // Rounds the weights, which add up to `sums`, into pairs of integers.
  HWY_INLINE void RoundWeights(const Row& sums) {
    const Floats tag;
    Row factors;
    ForBundle<kVectors>([&](size_t v) HWY_ATTR {
      weight_units_[v] = hn::Mul(sums[v], hn::Set(tag, 1 / kInt16Length));
      factors[v] = Inverse(weight_units_[v]);
    });
    float* weights = s_.scores.data();
    const int64_t end = std::ssize(s_.visible) * kGroupWords * kColumns;
    for (int64_t i = 0; i < end; i += kColumns) {
      const Row first = Block::LoadRow(weights + 2 * i);
      const Row second = Block::LoadRow(weights + 2 * i + kColumns);
      ForBundle<kVectors>([&](size_t v) HWY_ATTR {
        hn::Store(PairedIntegers(first[v], factors[v], second[v], factors[v]), tag,
                  weights + i + v * kLanes);
      });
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

  void Finish(Strip& strip, int64_t first_column) {
    // Pairing the results first leaves half as much to transpose.
    float* mixed = strip.mixed.data();
    for (int64_t lane = 0; lane < kColumns; lane += kLanes) {
      const Vector share = Inverse(hn::Load(Floats(), strip.total + lane));
      const auto result = [&](int64_t i) HWY_ATTR {
        return hn::Mul(hn::Load(Floats(), mixed + i * kColumns + lane), share);
      };
      for (int64_t i = 0, words = words_; i < words; ++i) {
        const Vector word = kPairs ? Paired(result(2 * i), result(2 * i + 1)) : result(i);
        hn::Store(word, Floats(), mixed + i * kColumns + lane);
      }
    }
    Transpose(mixed, words_, kColumns, s_.rows.data());
    ForEachColumn(tile_, first_column, std::min(kColumns, columns_ - first_column),
                  [out = a_.out, dim = a_.dim, words = words_, rows = s_.rows.data()](
                      int64_t lane, int64_t /*query*/, int64_t offset)
                      HWY_ATTR { CopyNumbers({rows + lane * words, kPairs}, dim, out + offset); });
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

template <Arithmetic kArithmetic>
void AttendWith(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                const AttentionTile* next, Scratch& scratch) {
  // Wide strips are about a tenth quicker, unless the last one would be half empty.
  const int64_t columns = tile.num_queries * (arrays.heads / arrays.kv_heads);
  if ((columns - 1) % kMaxColumns < 2 * kLanes)
    return TileAttention<kArithmetic, 2>(arrays, tile, kv_head, scratch).Run(next);
  TileAttention<kArithmetic, kMaxVectors>(arrays, tile, kv_head, scratch).Run(next);
}

void AttendOnThisThread(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                        const AttentionTile* next) {
  thread_local Scratch scratch;
  if (arrays.arithmetic == Arithmetic::kInt16)
    return AttendWith<Arithmetic::kInt16>(arrays, tile, kv_head, next, scratch);
  if (arrays.arithmetic == Arithmetic::kBf16)
    return AttendWith<Arithmetic::kBf16>(arrays, tile, kv_head, next, scratch);
  AttendWith<Arithmetic::kF32>(arrays, tile, kv_head, next, scratch);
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
