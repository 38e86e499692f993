// The tree convolution, and with it all that the delta rule can work out for each row alone.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

// A warp takes one group of a row's channels: a head of its queries or keys, or else this many.
inline constexpr int kGroupChannels = DeltaCall::kMaxKeyDim;
inline constexpr int kChannelsPerLane = kGroupChannels / kWarp;

__host__ __device__ inline int ChannelGroups(const ConvolveCall& call) {
  const int heads = 2 * call.delta.key_heads;
  return heads + (call.width - heads * call.delta.key_dim + kGroupChannels - 1) / kGroupChannels;
}

__device__ inline void WriteDeltaGates(const ConvolveCall::Delta& delta, int64_t row) {
  constexpr float kLinearFrom = 20;  // Above this, softplus changes nothing in f32.
  float* gates = delta.gates + row * 2 * delta.value_heads;
  for (int head = Lane(); head < delta.value_heads; head += kWarp) {
    const float step = Load(delta.step, row, head) + delta.step_bias[head];
    gates[head] = expf(delta.rate[head] * (step > kLinearFrom ? step : log1pf(expf(step))));
    gates[delta.value_heads + head] = Activated(Activation::kSigmoid, Load(delta.beta, row, head));
  }
}

// Adds the channels from `first` up to `end` of a source to `sums`, each times its `weight` if any.
__device__ inline void AddSource(const ConvolveCall& call, int64_t source, const float* weight,
                                 int first, int end, float (&sums)[kChannelsPerLane]) {
  if (source == kZeroSource) return;
  const int64_t row = source >= 0 ? source : kFirstPoolSource - source;
  const Strided rows = source >= 0 ? call.x : Strided{{call.pool}, call.width};
  for (int n = 0; n < kChannelsPerLane; ++n) {
    const int i = first + n * kWarp + Lane();
    if (i < end) sums[n] = fmaf(Load(rows, row, i), weight == nullptr ? 1 : weight[i], sums[n]);
  }
}

// The rows of the pass come first, and then those that it saves.
inline Geometry Grid(const ConvolveCall& call) {
  return WarpEach(int64_t{call.rows + call.num_saves} * ChannelGroups(call));
}

__device__ inline void Run(const ConvolveCall& call) {
  const int64_t row = static_cast<int>(WarpTask()) / ChannelGroups(call);
  const int group = static_cast<int>(WarpTask()) % ChannelGroups(call);
  if (row >= call.rows + call.num_saves) return;
  const int heads = 2 * call.delta.key_heads;
  const int first = group < heads ? group * call.delta.key_dim
                                  : heads * call.delta.key_dim + (group - heads) * kGroupChannels;
  const int most = first + (group < heads ? call.delta.key_dim : kGroupChannels);
  const int end = most < call.width ? most : call.width;

  float values[kChannelsPerLane] = {};
  float* out = nullptr;
  float factor = 1;
  if (row >= call.rows) {
    const int64_t* save = call.saves + 2 * (row - call.rows);
    if (save[0] < 0) return;
    AddSource(call, save[1], nullptr, first, end, values);
    out = call.pool + save[0] * call.width;
  } else {
    if (group == 0) WriteDeltaGates(call.delta, row);
    for (int tap = 0; tap < call.taps; ++tap) {
      AddSource(call, call.sources[row * call.taps + tap], call.weight + tap * call.width, first,
                end, values);
    }
    float squares = 0;
    for (float& value : values) {
      value = Activated(Activation::kSilu, value);
      squares = fmaf(value, value, squares);
    }
    const auto scale = static_cast<float>(group < call.delta.key_heads ? call.delta.key_dim : 1);
    if (group < heads) factor = 1 / sqrtf((WarpSum(squares) + kDeltaEpsilon) * scale);
    out = call.out + row * call.width;
  }
  for (int n = 0; n < kChannelsPerLane; ++n) {
    const int i = first + n * kWarp + Lane();
    if (i < end) out[i] = values[n] * factor;
  }
}

}  // namespace canvass::cuda
