// Sends rows to their experts, and brings the results back.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

// The index is a float, so that it can be shuffled.
struct Pick {
  float score, index;

  // A tie goes to the earlier expert.
  __device__ bool Beats(const Pick& other) const {
    return score > other.score || (score == other.score && index < other.index);
  }
};

// The best expert of those that `above` beats. The whole warp must call it.
__device__ inline Pick NextBest(const float* scores, int experts, Pick above) {
  // The last expert stands in if the scores are not numbers.
  Pick best{-INFINITY, static_cast<float>(experts - 1)};
  for (int i = Lane(); i < experts; i += kWarp) {
    const Pick own{scores[i], static_cast<float>(i)};
    if (above.Beats(own) && own.Beats(best)) best = own;
  }
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const float score = __shfl_xor_sync(0xFFFFFFFFU, best.score, distance);
    const Pick other{score, __shfl_xor_sync(0xFFFFFFFFU, best.index, distance)};
    if (other.Beats(best)) best = other;
  }
  return best;
}

inline Geometry Grid(const RouteCall& call) { return WarpEach(call.rows); }

__device__ inline void Run(const RouteCall& call) {
  if (WarpTask() >= call.rows) return;
  const float* scores = call.scores + WarpTask() * call.experts;
  int32_t* choices = call.choices + WarpTask() * call.chosen;
  Pick pick{INFINITY, -1};
  float highest = 0;
  float total = 0;
  for (int n = 0; n < call.chosen; ++n) {
    pick = NextBest(scores, call.experts, pick);
    if (n == 0) highest = pick.score;
    total += expf(pick.score - highest);
    if (n % kWarp == Lane()) choices[n] = static_cast<int32_t>(pick.index);
  }
  if (!call.renormalize) {
    total = 0;
    for (int i = Lane(); i < call.experts; i += kWarp) total += expf(scores[i] - highest);
    total = WarpSum(total);
  }
  for (int n = Lane(); n < call.chosen; n += kWarp) {
    const float scale = call.scales == nullptr ? 1 : call.scales[choices[n]];
    call.shares[WarpTask() * call.chosen + n] = expf(scores[choices[n]] - highest) / total * scale;
  }
}

// A block finds the choices of one expert.
inline Geometry Grid(const GroupChoicesCall& call) {
  return BlockEach(call.experts, call.rows * call.chosen);
}

__device__ inline void Run(const GroupChoicesCall& call) {
  __shared__ int earlier[kMaxThreads];  // The choices of earlier experts that each thread has seen.
  __shared__ int own[kMaxThreads];
  const int count = call.rows * call.chosen;
  int below = 0;
  int equal = 0;
  for (int i = Thread(); i < count; i += Threads()) {
    below += call.choices[i] < Block() ? 1 : 0;
    equal += call.choices[i] == Block() ? 1 : 0;
  }
  earlier[Thread()] = below;
  own[Thread()] = equal;
  __syncthreads();
  int place = 0;
  for (int thread = 0; thread < Threads(); ++thread)
    place += earlier[thread] + (thread < Thread() ? own[thread] : 0);
  for (int i = Thread(); i < count; i += Threads()) {
    if (call.choices[i] != Block()) continue;
    call.place_of_choice[i] = place;
    call.row_of_place[place++] = i / call.chosen;
  }
  if (Thread() == Threads() - 1) call.ends[Block()] = place;
}

inline Geometry Grid(const CombineCall& call) { return BlockEach(call.rows, call.width); }

__device__ inline void Run(const CombineCall& call) {
  const int32_t* places = call.place_of_choice + Block() * call.chosen;
  const float* shares = call.shares + Block() * call.chosen;
  for (int i = Thread(); i < call.width; i += Threads()) {
    float sum = 0;
    for (int n = 0; n < call.chosen; ++n)
      sum = fmaf(shares[n], Load(call.outputs, int64_t{places[n]} * call.width + i), sum);
    call.out[Block() * call.width + i] = sum;
  }
}

}  // namespace canvass::cuda
