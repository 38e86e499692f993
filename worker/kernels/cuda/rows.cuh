// The kernels that work on each row alone.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

__device__ inline float InverseRms(float squares, int count, float epsilon) {
  return 1 / sqrtf(squares / static_cast<float>(count) + epsilon);
}

inline Geometry Grid(const AddNormCall& call) { return BlockEach(call.rows, call.width); }

__device__ inline void Run(const AddNormCall& call) {
  const int64_t start = Block() * call.width;
  float squares = 0;
  for (int i = Thread(); i < call.width; i += Threads()) {
    float value = call.x[start + i];
    if (call.update != nullptr) call.x[start + i] = value += call.update[start + i];
    squares += value * value;
  }
  const float factor = InverseRms(BlockSum(squares), call.width, call.epsilon);
  const float* weight = call.weight + Block() % call.weight_rows * call.width;
  for (int i = Thread(); i < call.width; i += Threads()) {
    Store(call.out, start + i, call.x[start + i] * factor * weight[i]);
  }
}

inline Geometry Grid(const NormRopeCall& call) { return WarpEach(int64_t{call.rows} * call.heads); }

__device__ inline void Run(const NormRopeCall& call) {
  const int64_t row = WarpTask() / call.heads;
  if (row >= call.rows) return;
  const int64_t start = WarpTask() * call.dim;
  const float* x = call.x + start;
  float factor = 1;
  if (call.weight != nullptr) {
    float squares = 0;
    for (int i = Lane(); i < call.dim; i += kWarp) squares += x[i] * x[i];
    factor = InverseRms(WarpSum(squares), call.dim, call.epsilon);
  }
  const auto normed = [&](int i) {
    return call.weight == nullptr ? x[i] : x[i] * factor * call.weight[i];
  };
  const int64_t page = call.page_of_row == nullptr ? -1 : call.page_of_row[row];
  for (int i = Lane(); i < call.dim; i += kWarp) {
    float value = normed(i);
    if (i < 2 * call.pairs) {
      const bool first = i < call.pairs;
      const int64_t angle = row * call.pairs + (first ? i : i - call.pairs);
      const float other = first ? -normed(i + call.pairs) : normed(i - call.pairs);
      value = value * call.cos[angle] + other * call.sin[angle];
    }
    Store(call.out, start + i, value);
    if (page >= 0) Store(call.pool, start + (page - row) * call.heads * call.dim + i, value);
  }
}

__device__ inline float Activated(Activation activation, float x) {
  // 0.5 * (1 + tanh(y)) is the sigmoid of 2 * y.
  const float argument =
      activation == Activation::kGeluTanh ? 1.5957691216F * (x + 0.044715F * x * x * x) : x;
  const float sigmoid = 1 / (1 + expf(-argument));
  return activation == Activation::kSigmoid ? sigmoid : x * sigmoid;
}

inline constexpr int kGatesPerThread = 4;

inline Geometry Grid(const GateCall& call) {
  return {CeilDiv(call.count, kGatesPerThread * kMaxThreads), kMaxThreads};
}

__device__ inline void Run(const GateCall& call) {
  // All loads come before any store, so that they are in flight together.
  const int64_t first = Block() * kGatesPerThread * kMaxThreads + Thread();
  float gates[kGatesPerThread];
  float ups[kGatesPerThread];
  for (int n = 0; n < kGatesPerThread; ++n) {
    const int64_t i = first + n * kMaxThreads;
    gates[n] = i < call.count ? call.gate[i] : 0;
    ups[n] = i < call.count && call.up != nullptr ? call.up[i] : 1;
  }
  for (int n = 0; n < kGatesPerThread; ++n) {
    const int64_t i = first + n * kMaxThreads;
    if (i < call.count) Store(call.out, i, Activated(call.activation, gates[n]) * ups[n]);
  }
}

inline Geometry Grid(const ConvolveCall& call) { return BlockEach(call.rows, call.width); }

__device__ inline void Run(const ConvolveCall& call) {
  for (int i = Thread(); i < call.width; i += Threads()) {
    float sum = 0;
    for (int tap = 0; tap < call.taps; ++tap) {
      const int64_t source = call.sources[Block() * call.taps + tap];
      const float* row = source < call.earlier_rows
                             ? call.earlier + source * call.width
                             : call.x + (source - call.earlier_rows) * call.width;
      sum += row[i] * call.weight[tap * call.width + i];
    }
    call.out[Block() * call.width + i] = Activated(Activation::kSilu, sum);
  }
}

inline Geometry Grid(const LabelHeadCall& call) { return BlockEach(call.count, call.width); }

__device__ inline void Run(const LabelHeadCall& call) {
  const float* row = call.normed + call.rows[Block()] * call.width;
  const int64_t label = call.labels[Block()] * call.width;
  float sum = 0;
  for (int i = Thread(); i < call.width; i += Threads()) sum += row[i] * Load(call.head, label + i);
  sum = BlockSum(sum);
  if (Thread() == 0) call.out[Block()] = sum;
}

}  // namespace canvass::cuda
