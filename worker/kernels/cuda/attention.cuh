// The kernels around variable-length attention, and a simple one of our own.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

struct alignas(16) EightWords {
  uint16_t words[8];
};

template <typename Unit>
__device__ inline void GatherRow(const GatherCall::Array& array, int64_t row, int64_t units) {
  const int32_t source = array.sources[row];
  const Unit* from = source >= 0 ? static_cast<const Unit*>(array.fresh) + source * units
                                 : static_cast<const Unit*>(array.pool) + ~source * units;
  Unit* to = static_cast<Unit*>(array.out) + row * units;
  for (int i = Lane(); i < units; i += kWarp) to[i] = from[i];
}

// A table may be mostly padding, so each warp takes several rows of a long one.
__host__ __device__ inline int GatherWarps(const GatherCall::Array& array) {
  constexpr int kFullWarps = 1024;
  return array.count <= kFullWarps ? array.count : kFullWarps + array.count / 16;
}

inline Geometry Grid(const GatherCall& call) {
  int64_t warps = 0;
  for (const GatherCall::Array& array : call.arrays) warps += GatherWarps(array);
  return WarpEach(warps);
}

__device__ inline void Run(const GatherCall& call) {
  int64_t first = WarpTask();
  for (const GatherCall::Array& array : call.arrays) {
    const int warps = GatherWarps(array);
    for (int64_t row = first; first >= 0 && first < warps && row < array.count; row += warps) {
      if (array.sources[row] == GatherCall::kEnd) return;
      array.words % 8 == 0 ? GatherRow<EightWords>(array, row, array.words / 8)
                           : GatherRow<uint16_t>(array, row, array.words);
    }
    first -= warps;
  }
}

struct KeyRange {
  int first, end;
};

__device__ inline KeyRange KeysOf(const AttendCall& call, int query) {
  int sequence = 0;  // The last that starts at or before the query.
  for (int above = call.sequences; above - sequence > 1;) {
    const int middle = (sequence + above) / 2;
    (call.query_starts[middle] <= query ? sequence : above) = middle;
  }
  KeyRange range{call.key_starts[sequence], call.key_starts[sequence] + call.key_counts[sequence]};
  if (!call.causal) return range;
  range.end -= call.query_starts[sequence + 1] - 1 - query;
  if (call.window > 0 && range.end - call.window > range.first) {
    range.first = range.end - call.window;
  }
  return range;
}

inline Geometry Grid(const AttendCall& call) {
  return WarpEach(int64_t{call.num_queries} * call.heads);
}

// A warp takes one head of one query through its keys, with a running softmax.
template <int PerLane>
__device__ inline void AttendHead(const AttendCall& call, int query, int head) {
  float asked[PerLane];
  float mixed[PerLane];
  for (int n = 0; n < PerLane; ++n) {
    const int i = n * kWarp + Lane();
    asked[n] = i < call.dim ? Load(call.queries, WarpTask() * call.dim + i) * call.scale : 0;
    mixed[n] = 0;
  }
  const KeyRange range = KeysOf(call, query);
  float highest = -INFINITY;
  float total = 0;
  for (int64_t key = range.first; key < range.end; ++key) {
    const int64_t start = (key * call.kv_heads + head / (call.heads / call.kv_heads)) * call.dim;
    float score = 0;
    for (int n = 0; n < PerLane; ++n) {
      const int i = n * kWarp + Lane();
      if (i < call.dim) score += asked[n] * Load(call.keys, start + i);
    }
    score = WarpSum(score);
    const float fade = expf(highest - fmaxf(highest, score));
    highest = fmaxf(highest, score);
    const float weight = expf(score - highest);
    total = total * fade + weight;
    for (int n = 0; n < PerLane; ++n) {
      const int i = n * kWarp + Lane();
      if (i < call.dim) mixed[n] = mixed[n] * fade + weight * Load(call.values, start + i);
    }
  }
  const bool any = range.first < range.end;
  for (int n = 0; n < PerLane; ++n) {
    const int i = n * kWarp + Lane();
    if (i < call.dim) Store(call.out, WarpTask() * call.dim + i, any ? mixed[n] / total : 0);
  }
  if (Lane() > 0) return;
  call.log_weights[int64_t{head} * call.num_queries + query] =
      any ? highest + logf(total) : INFINITY;
}

__device__ inline void Run(const AttendCall& call) {
  const auto query = static_cast<int>(WarpTask() / call.heads);
  const auto head = static_cast<int>(WarpTask() % call.heads);
  if (query >= call.query_starts[call.sequences]) return;
  if (call.dim <= 4 * kWarp) return AttendHead<4>(call, query, head);
  AttendHead<AttendCall::kMaxDim / kWarp>(call, query, head);
}

inline Geometry Grid(const MergeCall& call) {
  return WarpEach(int64_t{call.num_queries} * call.heads);
}

__device__ inline void Run(const MergeCall& call) {
  const int query = static_cast<int>(WarpTask()) / call.heads;
  const int head = static_cast<int>(WarpTask()) % call.heads;
  if (query >= call.num_queries) return;
  float weights[MergeCall::kMaxParts];
  int64_t starts[MergeCall::kMaxParts];
  float highest = -INFINITY;
  for (int p = 0; p < MergeCall::kMaxParts; ++p) {
    const MergeCall::Part& part = call.parts[p];
    const int64_t place = p >= call.num_parts      ? -1
                          : part.places == nullptr ? query
                                                   : part.places[query];
    starts[p] = (place * call.heads + head) * call.dim;
    weights[p] = place < 0 ? INFINITY : part.log_weights[int64_t{head} * call.num_queries + place];
    if (weights[p] == INFINITY) weights[p] = -INFINITY;
    highest = fmaxf(highest, weights[p]);
  }
  float total = 0;
  for (float& weight : weights) total += weight = expf(weight - highest);
  for (int i = Lane(); i < call.dim; i += kWarp) {
    float sum = 0;
    for (int p = 0; p < MergeCall::kMaxParts; ++p) {
      if (weights[p] > 0) sum = fmaf(weights[p], Load(call.parts[p].out, starts[p] + i), sum);
    }
    sum /= total;
    if (call.gate.numbers.data != nullptr)
      sum *= Activated(Activation::kSigmoid, Load(call.gate, query, head * call.dim + i));
    Store(call.out, WarpTask() * call.dim + i, sum);
  }
}

}  // namespace canvass::cuda
