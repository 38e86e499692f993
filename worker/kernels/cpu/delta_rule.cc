#include "worker/kernels/cpu/delta_rule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/cpu/delta_rule.cc"
#include "hwy/foreach_target.h"

#include "hwy/aligned_allocator.h"
#include "worker/kernels/cpu/product_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace canvass::cpu::HWY_NAMESPACE {
namespace {

using Buffer = hwy::AlignedVector<float>;

constexpr int64_t kChunk = DeltaLayout::kChunk;
constexpr int64_t kColumns = 2 * kLanes;
constexpr int kRows = kLanes == 16 ? 8 : 4;  // AVX-512 has twice the registers.
// Smaller fades become zero, since denormal numbers would slow the products down.
constexpr float kFaded = 1e-24F;

// The state after some token.
struct Cursor {
  const float* matrix;
  size_t frame;  // The scratch frame that holds the chunk so far.
  std::array<float, kChunk + 1> fades;

  float& matrix_fade() { return fades[kChunk]; }
};

// Where a product's rows lie.
struct Strided {
  float* data;
  int64_t stride;
};

// out = left * right, for `rows` rounded up to kRows and `columns` rounded up to kColumns.
void Multiply(const float* left, int64_t rows, int64_t depth, const float* right,
              int64_t right_stride, int64_t columns, Strided out) {
  for (int64_t column = 0; column < columns; column += kColumns) {
    for (int64_t row = 0; row < rows; row += kRows) {
      ProductBlock<kRows> block;
      block.Clear();
      const float* from = right + column;
      for (int64_t i = 0; i < depth; ++i, from += right_stride) {
        block.AddOuter(left + row * depth + i, depth, from);
      }
      block.Store(out.data + row * out.stride + column, out.stride);
    }
  }
}

// out = x * length / |x|
void Rescale(const float* x, int64_t count, float length, float* out) {
  const float scale = length / std::sqrt(SumOfSquares(x, count) + kDeltaEpsilon);
  ForEachVector(count, [&](auto tag, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, scale)), tag, out + i);
  });
}

struct Scratch {
  std::deque<Buffer> frames;  // One more for each chunk that a branch has filled.
  Buffer probes;              // [2 * kChunk, key_dim]: each token's key, then its query.
  Buffer recalled;            // [2 * kChunk, width]: probes * matrix.
  Buffer overlaps;            // [2 * kChunk, kChunk]: probes * the chunk's keys.
  Buffer faded;               // [kChunk, width]
};

class HeadScan {
 public:
  HeadScan(const DeltaArrays& arrays, int64_t head, Scratch& scratch)
      : a_(arrays), layout_(arrays.shape), head_(head), s_(scratch) {
    s_.probes.resize(2 * kChunk * a_.shape.key_dim);
    s_.recalled.resize(2 * kChunk * layout_.width);
    s_.overlaps.resize(2 * kChunk * kChunk);
    s_.faded.resize(kChunk * layout_.width);
  }

  void Run() {
    std::vector<Cursor> ends(a_.pass.runs.size());
    for (const int index : a_.order) {
      const PackedPass::Run& run = a_.pass.runs[index];
      Cursor at = run.previous == Segment::kNone ? Start(run.resume) : ends[run.previous];
      // Frames up to this one belong to ancestors. Appending to their chunk does them no harm.
      const size_t own_frame = at.frame + 1;
      const int64_t end = run.first_row + run.num_rows;
      for (int64_t row = run.first_row; row < end;) {
        const int64_t first = a_.pass.positions[row] % kChunk;
        const int64_t count = std::min(kChunk - first, end - row);
        Append(at, row, first, count);
        if (first + count == kChunk) Fold(at, own_frame);
        row += count;
      }
      if (run.save != Segment::kNone) Save(at, run.save);
      ends[index] = at;
    }
  }

 private:
  float* Frame(size_t index) {
    if (s_.frames.size() <= index) s_.frames.resize(index + 1);
    s_.frames[index].resize(layout_.size);
    return s_.frames[index].data();
  }

  float* Snapshot(Slot slot) const {
    return a_.snapshots + (slot * a_.shape.value_heads + head_) * layout_.size;
  }

  Cursor Start(Slot slot) {
    float* frame = Frame(0);
    const bool loaded = std::exchange(in_first_frame_, slot) == slot;
    if (slot == Segment::kNone) {
      std::fill_n(frame, layout_.size, 0);
      return {.matrix = frame, .frame = 0, .fades = {}};
    }
    const float* snapshot = Snapshot(slot);
    if (!loaded) std::copy(snapshot + layout_.keys, snapshot + layout_.fades, frame + layout_.keys);
    Cursor at{.matrix = snapshot, .frame = 0};
    std::copy_n(snapshot + layout_.fades, at.fades.size(), at.fades.begin());
    return at;
  }

  void Save(const Cursor& at, Slot slot) {
    float* snapshot = Snapshot(slot);
    const float* frame = Frame(at.frame);
    std::copy_n(at.matrix, layout_.keys, snapshot);
    std::copy(frame + layout_.keys, frame + layout_.fades, snapshot + layout_.keys);
    std::ranges::copy(at.fades, snapshot + layout_.fades);
  }

  // Adds the full chunk to the matrix, in frame `target`, and starts an empty chunk there.
  void Fold(Cursor& at, size_t target) {
    const Floats tag;
    const int64_t width = layout_.width;
    const float* keys = Frame(at.frame) + layout_.keys;
    const float* updates = Frame(at.frame) + layout_.updates;
    float* faded = s_.faded.data();
    for (int64_t j = 0; j < kChunk; ++j) {
      const Vector fade = hn::Set(tag, at.fades[j]);
      for (int64_t i = j * width; i < (j + 1) * width; i += kLanes)
        hn::Store(hn::Mul(hn::Load(tag, updates + i), fade), tag, faded + i);
    }
    float* matrix = Frame(target);
    const Vector fade = hn::Set(tag, at.matrix_fade());
    for (int64_t row = 0; row < layout_.height; row += kRows) {
      for (int64_t column = 0; column < width; column += kColumns) {
        ProductBlock<kRows> block;
        block.Load(at.matrix + row * width + column, width);
        block.Scale({fade, fade});
        for (int64_t j = 0; j < kChunk; ++j) {
          block.AddOuter(keys + row * kChunk + j, kChunk, faded + j * width + column);
        }
        block.Store(matrix + row * width + column, width);
      }
    }
    at = {.matrix = matrix, .frame = target, .fades = {}};
    at.matrix_fade() = 1;
  }

  // Computes `count` rows from `row`, which take the chunk's places from `first`.
  void Append(Cursor& at, int64_t row, int64_t first, int64_t count) {
    const DeltaShape& shape = a_.shape;
    const int64_t dim = shape.key_dim;
    float* keys = Frame(at.frame) + layout_.keys;
    const float* query = a_.qkv + row * shape.qkv_width() + query_offset_;
    for (int64_t t = 0; t < count; ++t, query += shape.qkv_width()) {
      float* key = &s_.probes[2 * t * dim];
      Rescale(query + shape.key_width(), dim, 1, key);
      Rescale(query, dim, 1 / std::sqrt(static_cast<float>(dim)), key + dim);
      for (int64_t i = 0; i < dim; ++i) keys[i * kChunk + first + t] = key[i];
    }
    Multiply(s_.probes.data(), 2 * count, dim, at.matrix, layout_.width, shape.value_dim,
             {s_.recalled.data(), layout_.width});
    Multiply(s_.probes.data(), 2 * count, dim, keys, kChunk, first + count,
             {s_.overlaps.data(), kChunk});
    for (int64_t t = 0; t < count; ++t) {
      FetchRow(row + count + t);
      Substitute(at, row + t, first + t, t);
    }
  }

  // A head's rows lie too far apart for the CPU to fetch them ahead by itself.
  HWY_INLINE void FetchRow(int64_t row) const {
    const DeltaShape& shape = a_.shape;
    const float* qkv = a_.qkv + row * shape.qkv_width();
    Fetch(qkv + query_offset_, shape.key_dim);
    Fetch(qkv + shape.key_width() + query_offset_, shape.key_dim);
    Fetch(qkv + 2 * shape.key_width() + head_ * shape.value_dim, shape.value_dim);
    Fetch(a_.out + (row * shape.value_heads + head_) * shape.value_dim, shape.value_dim);
  }

  // One step of the triangular solve: the update and the output of the chunk's token `place`.
  void Substitute(Cursor& at, int64_t row, int64_t place, int64_t probe) {
    const Floats tag;
    const DeltaShape& shape = a_.shape;
    const int64_t width = layout_.width;
    const int64_t gate = row * shape.value_heads + head_;
    const float decay = std::exp(a_.log_decay[gate]);
    float* overlaps = &s_.overlaps[2 * probe * kChunk];
    const float own_overlap = overlaps[kChunk + place];
    for (int64_t j = 0; j < kChunk; j += kLanes) {
      const Vector faded = hn::Mul(hn::LoadU(tag, &at.fades[j]), hn::Set(tag, decay));
      const Vector fades = hn::IfThenZeroElse(hn::Lt(faded, hn::Set(tag, kFaded)), faded);
      const auto own = hn::Eq(hn::Iota(tag, j), hn::Set(tag, static_cast<float>(place)));
      hn::StoreU(hn::IfThenElse(own, hn::Set(tag, 1.0F), fades), tag, &at.fades[j]);
      for (float* both : {overlaps + j, overlaps + kChunk + j})
        hn::Store(hn::Mul(hn::Load(tag, both), fades), tag, both);
    }
    at.matrix_fade() = at.matrix_fade() * decay < kFaded ? 0 : at.matrix_fade() * decay;

    // What the state returns for this token's key and query, before its own update.
    float* updates = Frame(at.frame) + layout_.updates;
    float* recalled = &s_.recalled[2 * probe * width];
    const Vector fade = hn::Set(tag, at.matrix_fade());
    for (int64_t column = 0; column < shape.value_dim; column += kColumns) {
      ProductBlock<2> block;
      block.Load(recalled + column, width);
      block.Scale({fade, fade});
      for (int64_t j = 0; j < place; ++j) {
        block.AddOuter(overlaps + j, kChunk, updates + j * width + column);
      }
      block.Store(recalled + column, width);
    }

    const float* value =
        a_.qkv + row * shape.qkv_width() + 2 * shape.key_width() + head_ * shape.value_dim;
    const float beta = a_.beta[gate];
    float* out = a_.out + gate * shape.value_dim;
    ForEachVector(shape.value_dim, [&](auto lanes, int64_t i) HWY_ATTR {
      const auto error = hn::Sub(hn::LoadU(lanes, value + i), hn::LoadU(lanes, recalled + i));
      const auto update = hn::Mul(error, hn::Set(lanes, beta));
      hn::StoreU(update, lanes, updates + place * width + i);
      hn::StoreU(
          hn::MulAdd(update, hn::Set(lanes, own_overlap), hn::LoadU(lanes, recalled + width + i)),
          lanes, out + i);
    });
  }

  const DeltaArrays& a_;
  const DeltaLayout layout_;
  const int64_t head_;
  const int64_t query_offset_ =
      head_ / (a_.shape.value_heads / a_.shape.key_heads) * a_.shape.key_dim;
  Scratch& s_;
  Slot in_first_frame_ = Segment::kNone;  // The snapshot whose chunk frame 0 holds.
};

void ScanOnThisThread(const DeltaArrays& arrays, int64_t head) {
  thread_local Scratch scratch;
  HeadScan(arrays, head, scratch).Run();
}

}  // namespace
}  // namespace canvass::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace canvass::cpu {

HWY_EXPORT(ScanOnThisThread);

std::vector<int> DepthFirstRuns(const PackedPass& pass) {
  std::vector<std::vector<int>> followers(pass.runs.size());
  std::vector<int> pending;
  for (int run = static_cast<int>(pass.runs.size()) - 1; run >= 0; --run) {
    const int previous = pass.runs[run].previous;
    (previous == Segment::kNone ? pending : followers[previous]).push_back(run);
  }
  std::vector<int> order;
  while (!pending.empty()) {
    const int run = order.emplace_back(pending.back());
    pending.pop_back();
    pending.insert(pending.end(), followers[run].begin(), followers[run].end());
  }
  return order;
}

void ScanHead(const DeltaArrays& arrays, int64_t head) {
  HWY_DYNAMIC_DISPATCH(ScanOnThisThread)(arrays, head);
}

}  // namespace canvass::cpu
#endif
