// The ranks that hold one model between them.
#pragma once

#include <algorithm>
#include <cstdint>

namespace canvass {

// Consecutive heads, rows or columns.
struct Slice {
  int64_t first = 0;
  int64_t count = 0;

  // With `width` numbers to each, and `before` numbers before them all.
  Slice Times(int64_t width, int64_t before = 0) const {
    return {before + first * width, count * width};
  }
};

// A place in a group, and the shares that go with it. A lone process is rank 0 of 1.
struct Rank {
  int index = 0;
  int count = 1;

  // One of `heads` and `count` must divide the other. With too few heads, neighbours share one.
  Slice Heads(int64_t heads) const {
    return {heads * index / count, std::max<int64_t>(1, heads / count)};
  }

  // Of any `width` from `count` up. Cuts fall on multiples of 8 where they can, for tensor cores.
  Slice Columns(int64_t width) const {
    const int64_t unit = width % 8 == 0 && width / 8 >= count ? 8 : 1;
    const int64_t first = width / unit * index / count;
    return Slice{first, width / unit * (index + 1) / count - first}.Times(unit);
  }
};

// The collectives that tensor parallelism needs. Not thread-safe.
class Group {
 public:
  explicit Group(Rank rank) : rank_(rank) {}
  virtual ~Group() = default;

  Rank rank() const { return rank_; }

  // Replaces `values` by their sums over the ranks, all of which must call it with this `count`.
  // On a GPU they are in its memory, and the sum is only queued on `stream`. Failures throw.
  virtual void Sum(float* values, int64_t count, void* stream) = 0;
  // Sends `count` values to each rank: the same to all, or with `scatter` the next ones to each.
  // What the ranks send here arrives end to end in `received`.
  virtual void Exchange(const float* sent, bool scatter, float* received, int64_t count,
                        void* stream) = 0;

 private:
  Rank rank_;
};

}  // namespace canvass
