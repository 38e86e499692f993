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

inline Geometry Grid(const NormRopeCall& call) {
  int64_t heads = 0;
  for (const NormRopeCall::Part& part : call.parts) heads += int64_t{part.rows} * part.heads;
  return WarpEach(heads);
}

// `index` counts the heads of all rows.
__device__ inline void NormRopeHead(const NormRopeCall::Part& part, int index, int dim,
                                    float epsilon) {
  const int64_t row = index / part.heads;
  const int column = index % part.heads * dim;
  const auto x = [&](int i) { return Load(part.x, row, column + i); };
  float factor = 1;
  if (part.weight != nullptr) {
    float squares = 0;
    for (int i = Lane(); i < dim; i += kWarp) squares += x(i) * x(i);
    factor = InverseRms(WarpSum(squares), dim, epsilon);
  }
  const auto normed = [&](int i) {
    return part.weight == nullptr ? x(i) : x(i) * factor * part.weight[i];
  };
  const int64_t page = part.page_of_row == nullptr ? -1 : part.page_of_row[row];
  for (int i = Lane(); i < dim; i += kWarp) {
    float value = normed(i);
    if (i < 2 * part.pairs) {
      const bool first = i < part.pairs;
      const int64_t angle = row * part.pairs + (first ? i : i - part.pairs);
      const float other = first ? -normed(i + part.pairs) : normed(i - part.pairs);
      value = value * part.cos[angle] + other * part.sin[angle];
    }
    Store(part.out, int64_t{index} * dim + i, value);
    if (page >= 0) Store(part.pool, page * part.heads * dim + column + i, value);
  }
}

__device__ inline void Run(const NormRopeCall& call) {
  auto index = static_cast<int>(WarpTask());
  for (const NormRopeCall::Part& part : call.parts) {
    if (index < part.rows * part.heads) return NormRopeHead(part, index, call.dim, call.epsilon);
    index -= part.rows * part.heads;
  }
}

// A block takes this many numbers of one row for each of its threads.
inline constexpr int kGatesPerThread = 4;

inline Geometry Grid(const GateCall& call) {
  const int threads = BlockEach(call.rows, call.width).threads;
  return {call.rows * CeilDiv(call.width, kGatesPerThread * threads), threads};
}

__device__ inline void Run(const GateCall& call) {
  const int span = kGatesPerThread * Threads();
  const int blocks = (call.width + span - 1) / span;  // For each row.
  const int64_t row = static_cast<int>(Block()) / blocks;
  const int first = static_cast<int>(Block()) % blocks * span + Thread();
  // All loads come before any store, so that they are in flight together.
  float gates[kGatesPerThread];
  float ups[kGatesPerThread];
  for (int n = 0; n < kGatesPerThread; ++n) {
    const int i = first + n * Threads();
    gates[n] = i < call.width ? Load(call.gate, row, i) : 0;
    ups[n] = i < call.width && call.up.numbers.data != nullptr ? Load(call.up, row, i) : 1;
  }
  for (int n = 0; n < kGatesPerThread; ++n) {
    const int i = first + n * Threads();
    if (i < call.width)
      Store(call.out, row * call.width + i, Activated(call.activation, gates[n]) * ups[n]);
  }
}

inline Geometry Grid(const GatedNormCall& call) {
  return WarpEach(int64_t{call.rows} * call.heads);
}

__device__ inline void Run(const GatedNormCall& call) {
  const auto index = static_cast<int>(WarpTask());
  const int row = index / call.heads;
  if (row >= call.rows) return;
  const float* x = call.x + WarpTask() * call.dim;
  float squares = 0;
  for (int i = Lane(); i < call.dim; i += kWarp) squares += x[i] * x[i];
  const float factor = InverseRms(WarpSum(squares), call.dim, call.epsilon);
  for (int i = Lane(); i < call.dim; i += kWarp) {
    const float gate = Load(call.gate, row, index % call.heads * call.dim + i);
    Store(call.out, WarpTask() * call.dim + i,
          Activated(call.activation, gate) * (x[i] * factor * call.weight[i]));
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
