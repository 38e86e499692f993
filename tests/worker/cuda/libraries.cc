#include "tests/worker/cuda/libraries.h"

#include <c10/util/BFloat16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace canvass::harness {
namespace {

constexpr int kKeyTile = 64;

std::vector<float> Floats(cuda::Numbers array, int64_t first, int64_t count) {
  if (array.bf16) {
    const auto* numbers = static_cast<const c10::BFloat16*>(array.data) + first;
    return {numbers, numbers + count};
  }
  const auto* numbers = static_cast<const float*>(array.data) + first;
  return {numbers, numbers + count};
}

void Put(cuda::Numbers array, int64_t index, float value) {
  if (array.bf16) {
    static_cast<c10::BFloat16*>(array.data)[index] = value;
  } else {
    static_cast<float*>(array.data)[index] = value;
  }
}

float Dot(const float* a, const float* b, int count) {
  std::array<float, 8> sums{};
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

// One head of one query, which sees the keys from `first` up to `end`. Returns the log-sum-exp.
float AttendHead(const cuda::AttendCall& call, int64_t index, const float* keys,
                 const float* values, int first, int end) {
  const int64_t stride = int64_t{call.kv_heads} * call.dim;
  const std::vector<float> query = Floats(call.queries, index * call.dim, call.dim);
  std::vector<float> mixed(call.dim);
  float highest = -INFINITY;
  float total = 0;
  while (end > first) {
    const int start = std::max(first, (end - 1) / kKeyTile * kKeyTile);
    std::array<float, kKeyTile> scores{};
    const float before = highest;
    for (int key = start; key < end; ++key) {
      scores[key - start] = Dot(query.data(), keys + key * stride, call.dim) * call.scale;
      highest = std::max(highest, scores[key - start]);
    }
    const float fade = std::exp(before - highest);
    total *= fade;
    for (float& number : mixed) number *= fade;
    for (int key = start; key < end; ++key) {
      const float weight = std::exp(scores[key - start] - highest);
      const float rounded = c10::BFloat16(weight);
      total += weight;
      for (int i = 0; i < call.dim; ++i) mixed[i] += rounded * values[key * stride + i];
    }
    end = start;
  }
  for (int i = 0; i < call.dim; ++i)
    Put(call.out, index * call.dim + i, total == 0 ? 0 : mixed[i] / total);
  return total == 0 ? INFINITY : highest + std::log(total);
}

}  // namespace

void Multiply(const cuda::ProductCall& call, int pieces) {
  const std::vector<float> x = Floats(call.x, 0, int64_t{call.rows} * call.inputs);
  const std::vector<float> weight = Floats(call.weight, 0, int64_t{call.outputs} * call.inputs);
  for (int64_t row = 0; row < call.rows; ++row) {
    for (int64_t output = 0; output < call.outputs; ++output) {
      float sum = 0;
      for (int piece = 0; piece < pieces; ++piece) {
        const int first = call.inputs * piece / pieces;
        sum += Dot(&x[row * call.inputs + first], &weight[output * call.inputs + first],
                   call.inputs * (piece + 1) / pieces - first);
      }
      Put(call.out, row * call.outputs + output, sum);
    }
  }
}

void FlashAttention(const cuda::AttendCall& call) {
  const int64_t stride = int64_t{call.kv_heads} * call.dim;
  for (int s = 0; s < call.sequences; ++s) {
    const int count = call.key_counts[s];
    const std::vector<float> keys = Floats(call.keys, call.key_starts[s] * stride, count * stride);
    const std::vector<float> values =
        Floats(call.values, call.key_starts[s] * stride, count * stride);
    for (int query = call.query_starts[s]; query < call.query_starts[s + 1]; ++query) {
      const int end = call.causal ? count - (call.query_starts[s + 1] - 1 - query) : count;
      const int first = call.window > 0 ? std::max(0, end - call.window) : 0;
      for (int head = 0; head < call.heads; ++head) {
        const int offset = count == 0 ? 0 : head / (call.heads / call.kv_heads) * call.dim;
        call.log_weights[int64_t{head} * call.num_queries + query] =
            AttendHead(call, int64_t{query} * call.heads + head, keys.data() + offset,
                       values.data() + offset, first, end);
      }
    }
  }
}

}  // namespace canvass::harness
