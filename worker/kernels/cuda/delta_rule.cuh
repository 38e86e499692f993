// The gated delta rule, token by token. The columns of a head's state do not depend on each other,
// so a few lanes keep each one in registers. A block takes some columns of one head down one walk.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

inline constexpr int kDeltaThreads = DeltaCall::kMaxKeyDim;
inline constexpr int kColumnLanes = 8;
inline constexpr int kBlockColumns = kDeltaThreads / kColumnLanes;

struct alignas(16) Quad {
  float numbers[4];
};

// A block's inputs for a few tokens. They are fetched together, so that a token does not wait for
// memory. Queries and keys are padded with zeros.
struct DeltaTile {
  static constexpr int kTokens = 16;

  Quad queries[kTokens][DeltaCall::kMaxKeyDim / 4];
  Quad keys[kTokens][DeltaCall::kMaxKeyDim / 4];
  float values[kTokens][kBlockColumns];
  float decays[kTokens], betas[kTokens];
};

class DeltaColumn {
 public:
  // A column past the head's last only takes part in the fetches and the shuffles.
  __device__ DeltaColumn(const DeltaCall& call, int head, int first_column)
      : call_(call), head_(head), first_column_(first_column) {}

  __device__ void Start(int32_t place) {
    const float* from = Column(place);
    for (int n = 0; n < kPerLane; ++n)
      state_[n] = from != nullptr && Row(n) < call_.key_dim ? from[Row(n) * call_.value_dim] : 0;
  }

  __device__ void Save(int32_t place) const {
    float* to = Column(place);
    for (int n = 0; n < kPerLane; ++n) {
      if (to != nullptr && Row(n) < call_.key_dim) to[Row(n) * call_.value_dim] = state_[n];
    }
  }

  __device__ void Fetch(int64_t first_row, int count, DeltaTile& tile) const {
    const int key_width = call_.key_heads * call_.key_dim;
    const int width = 2 * key_width + call_.value_heads * call_.value_dim;
    const float* rows = call_.qkv + first_row * width;
    const float* own = rows + head_ / (call_.value_heads / call_.key_heads) * call_.key_dim;
    for (int t = 0; t < DeltaTile::kTokens; ++t) {
      const bool inside = t < count && Thread() < call_.key_dim;
      tile.queries[t][Thread() / 4].numbers[Thread() % 4] = inside ? own[t * width + Thread()] : 0;
      tile.keys[t][Thread() / 4].numbers[Thread() % 4] =
          inside ? own[t * width + key_width + Thread()] : 0;
    }
    const int column = first_column_ + Thread() % kBlockColumns;
    const float* values = rows + 2 * key_width + head_ * call_.value_dim;
    for (int t = Thread() / kBlockColumns; t < count; t += kColumnLanes)
      tile.values[t][column - first_column_] =
          column < call_.value_dim ? values[t * width + column] : 0;
    if (Thread() >= count) return;
    const float* gates = call_.gates + (first_row + Thread()) * 2 * call_.value_heads + head_;
    tile.decays[Thread()] = gates[0];
    tile.betas[Thread()] = gates[call_.value_heads];
  }

  // S = decay S;  u = beta (v - S' k);  S = S + k u';  out = S' q.
  __device__ void Advance(const DeltaTile& tile, int token, int64_t row, bool writes) {
    Quad keys[kQuads];
    Quad queries[kQuads];
    for (int n = 0; n < kQuads; ++n) {
      keys[n] = tile.keys[token][Row(4 * n) / 4];
      queries[n] = tile.queries[token][Row(4 * n) / 4];
    }
    const float decay = tile.decays[token];
    const float value = tile.values[token][Thread() / kColumnLanes];
    const float update = tile.betas[token] * fmaf(-decay, Dot(keys), value);
    for (int n = 0; n < kPerLane; ++n)
      state_[n] = fmaf(keys[n / 4].numbers[n % 4], update, state_[n] * decay);
    const float out = Dot(queries);
    if (writes && Lane() % kColumnLanes == 0 && column() < call_.value_dim)
      call_.out[(row * call_.value_heads + head_) * call_.value_dim + column()] = out;
  }

 private:
  static constexpr int kPerLane = DeltaCall::kMaxKeyDim / kColumnLanes;
  static constexpr int kQuads = kPerLane / 4;

  // The lanes of a column take four numbers each in turn, so that each load is a wide one.
  __device__ static int Row(int n) {
    return (n / 4 * kColumnLanes + Lane() % kColumnLanes) * 4 + n % 4;
  }
  __device__ int column() const { return first_column_ + Thread() / kColumnLanes; }

  // In four sums, which do not wait for each other.
  __device__ float Dot(const Quad (&vector)[kQuads]) const {
    float sums[4] = {};
    for (int n = 0; n < kPerLane; ++n)
      sums[n % 4] = fmaf(state_[n], vector[n / 4].numbers[n % 4], sums[n % 4]);
    return WarpSum<kColumnLanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  __device__ float* Column(int32_t place) const {
    if (place == kNowhere || column() >= call_.value_dim) return nullptr;
    const int64_t matrix = int64_t{place >= 0 ? place : ~place} * call_.value_heads + head_;
    return (place >= 0 ? call_.snapshots : call_.stashes) +
           matrix * call_.key_dim * call_.value_dim + column();
  }

  const DeltaCall& call_;
  int head_, first_column_;
  float state_[kPerLane] = {};
};

inline Geometry Grid(const DeltaCall& call) {
  return {call.num_walks * call.value_heads * CeilDiv(call.value_dim, kBlockColumns),
          kDeltaThreads};
}

__device__ inline void Run(const DeltaCall& call) {
  __shared__ DeltaTile tile;
  const auto block = static_cast<int>(Block());
  const auto blocks = static_cast<int>(CeilDiv(call.value_dim, kBlockColumns));  // For each head.
  const DeltaWalk walk = call.walks[block / blocks / call.value_heads];
  if (walk.num_steps == 0) return;
  DeltaColumn column(call, block / blocks % call.value_heads, block % blocks * kBlockColumns);
  column.Start(walk.start);
  for (int i = 0; i < walk.num_steps; ++i) {
    const DeltaStep step = call.steps[walk.first_step + i];
    for (int done = 0; done < step.num_rows; done += DeltaTile::kTokens) {
      const int left = step.num_rows - done;
      const int count = left < DeltaTile::kTokens ? left : DeltaTile::kTokens;
      column.Fetch(step.first_row + done, count, tile);
      __syncthreads();
      for (int t = 0; t < count; ++t)
        column.Advance(tile, t, step.first_row + done + t, step.writes != 0);
      __syncthreads();
    }
    column.Save(step.save);
  }
}

}  // namespace canvass::cuda
