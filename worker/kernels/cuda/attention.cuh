// The kernels around variable-length attention, and a simple one of our own.
#pragma once

#include "worker/kernels/cuda/device.cuh"

namespace canvass::cuda {

struct alignas(16) EightWords {
  uint16_t words[8];
};

template <typename Unit>
__device__ inline void GatherRow(const GatherCall::Arrays& arrays, int32_t source, int64_t units) {
  const Unit* from = source >= 0 ? static_cast<const Unit*>(arrays.fresh) + source * units
                                 : static_cast<const Unit*>(arrays.pool) + ~source * units;
  Unit* to = static_cast<Unit*>(arrays.out) + WarpTask() * units;
  for (int i = Lane(); i < units; i += kWarp) to[i] = from[i];
}

inline Geometry Grid(const GatherCall& call) { return WarpEach(call.count); }

__device__ inline void Run(const GatherCall& call) {
  if (WarpTask() >= call.count) return;
  const int32_t source = call.sources[WarpTask()];
  if (call.words % 8 == 0) {
    GatherRow<EightWords>(call.keys, source, call.words / 8);
    GatherRow<EightWords>(call.values, source, call.words / 8);
  } else {
    GatherRow<uint16_t>(call.keys, source, call.words);
    GatherRow<uint16_t>(call.values, source, call.words);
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
  if (query >= call.num_queries) return;
  if (call.dim <= 4 * kWarp) return AttendHead<4>(call, query, head);
  AttendHead<AttendCall::kMaxDim / kWarp>(call, query, head);
}

inline Geometry Grid(const MergeCall& call) {
  return WarpEach(int64_t{call.num_queries} * call.heads);
}

__device__ inline void Run(const MergeCall& call) {
  const int64_t query = WarpTask() / call.heads;
  if (query >= call.num_queries) return;
  float weights[MergeCall::kMaxParts];
  float highest = -INFINITY;
  for (int p = 0; p < MergeCall::kMaxParts; ++p) {
    const int64_t at = WarpTask() % call.heads * call.num_queries + query;
    weights[p] = p < call.num_parts ? call.parts[p].log_weights[at] : INFINITY;
    if (weights[p] == INFINITY) weights[p] = -INFINITY;
    highest = fmaxf(highest, weights[p]);
  }
  float total = 0;
  for (float& weight : weights) total += weight = expf(weight - highest);
  for (int64_t i = WarpTask() * call.dim + Lane(); i < (WarpTask() + 1) * call.dim; i += kWarp) {
    float sum = 0;
    for (int p = 0; p < MergeCall::kMaxParts; ++p) {
      if (weights[p] > 0) sum += weights[p] * Load(call.parts[p].out, i);
    }
    Store(call.out, i, sum / total);
  }
}

}  // namespace canvass::cuda
