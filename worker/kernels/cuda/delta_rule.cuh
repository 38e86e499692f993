// The gated delta rule over a tree, token by token. The columns of a head's state do not depend on
// each other, so a few lanes keep each one in registers and walk the whole pass with no barrier.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

class DeltaColumn {
 public:
  static constexpr int kLanes = 8;
  static constexpr int kPerWarp = kWarp / kLanes;

  // A column past the head's last only takes part in the shuffles.
  __device__ DeltaColumn(const DeltaCall& call, int head, int column)
      : call_(call), head_(head), column_(column), real_(column < call.value_dim) {}

  __device__ void Start(int32_t place) {
    if (place == DeltaStep::kLast) return;
    const float* from = Column(place);
    for (int n = 0; n < kPerLane; ++n) {
      state_[n] = from != nullptr && Row(n) < call_.key_dim ? from[Row(n) * call_.value_dim] : 0;
    }
  }

  __device__ void Save(int32_t place) const {
    float* to = Column(place);
    for (int n = 0; n < kPerLane; ++n) {
      if (to != nullptr && Row(n) < call_.key_dim) to[Row(n) * call_.value_dim] = state_[n];
    }
  }

  // S = exp(g) S;  u = beta (v - S' k);  S = S + k u';  out = S' q.
  __device__ void Advance(int64_t row) {
    const int key_width = call_.key_heads * call_.key_dim;
    const float* qkv = call_.qkv + row * (2 * key_width + call_.value_heads * call_.value_dim);
    const float* own = qkv + head_ / (call_.value_heads / call_.key_heads) * call_.key_dim;
    const int64_t at = row * call_.value_heads + head_;
    const float value = real_ ? qkv[2 * key_width + head_ * call_.value_dim + column_] : 0;
    const float decay = expf(call_.log_decay[at]);

    float query[kPerLane];
    float key[kPerLane];
    float query_squares = 0;
    float key_squares = 0;
    float recalled = 0;
    for (int n = 0; n < kPerLane; ++n) {
      query[n] = Row(n) < call_.key_dim ? own[Row(n)] : 0;
      key[n] = Row(n) < call_.key_dim ? own[key_width + Row(n)] : 0;
      query_squares += query[n] * query[n];
      key_squares += key[n] * key[n];
      state_[n] *= decay;
      recalled += state_[n] * key[n];
    }
    const float key_factor = 1 / sqrtf(WarpSum<kLanes>(key_squares) + kDeltaEpsilon);
    const float update = call_.beta[at] * (value - WarpSum<kLanes>(recalled) * key_factor);
    float out = 0;
    for (int n = 0; n < kPerLane; ++n) {
      state_[n] += key[n] * (key_factor * update);
      out += state_[n] * query[n];
    }
    const float length = WarpSum<kLanes>(query_squares) + kDeltaEpsilon;
    out = WarpSum<kLanes>(out) / sqrtf(length * static_cast<float>(call_.key_dim));
    if (real_ && Lane() % kLanes == 0) call_.out[at * call_.value_dim + column_] = out;
  }

 private:
  static constexpr int kPerLane = DeltaCall::kMaxKeyDim / kLanes;

  __device__ static int Row(int n) { return n * kLanes + Lane() % kLanes; }

  __device__ float* Column(int32_t place) const {
    if (place == DeltaStep::kNowhere || !real_) return nullptr;
    const int64_t matrix = int64_t{place >= 0 ? place : ~place} * call_.value_heads + head_;
    return (place >= 0 ? call_.snapshots : call_.stashes) +
           matrix * call_.key_dim * call_.value_dim + column_;
  }

  const DeltaCall& call_;
  int head_, column_;
  bool real_;
  float state_[kPerLane] = {};
};

inline Geometry Grid(const DeltaCall& call) {
  return WarpEach(call.value_heads * CeilDiv(call.value_dim, DeltaColumn::kPerWarp));
}

__device__ inline void Run(const DeltaCall& call) {
  const int64_t warps = CeilDiv(call.value_dim, DeltaColumn::kPerWarp);  // For each head.
  const auto head = static_cast<int>(WarpTask() / warps);
  if (head >= call.value_heads) return;
  const auto first = static_cast<int>(WarpTask() % warps) * DeltaColumn::kPerWarp;
  DeltaColumn column(call, head, first + Lane() / DeltaColumn::kLanes);
  for (int i = 0; i < call.num_steps; ++i) {
    const DeltaStep step = call.steps[i];
    column.Start(step.start);
    for (int row = 0; row < step.num_rows; ++row) column.Advance(step.first_row + row);
    column.Save(step.save);
    column.Save(step.stash);
  }
}

}  // namespace canvass::cuda
